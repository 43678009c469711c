"""COCO's classes, in the two numberings that detectors use."""

UNUSED = "N/A"

_NAMES = """
    - person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant -
    stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe -
    backpack umbrella - - handbag tie suitcase frisbee skis snowboard sports_ball kite
    baseball_bat baseball_glove skateboard surfboard tennis_racket bottle - wine_glass cup fork
    knife spoon bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair
    couch potted_plant bed - dining_table - - toilet - tv laptop mouse remote keyboard cell_phone
    microwave oven toaster sink refrigerator - book clock vase scissors teddy_bear hair_drier
    toothbrush
"""

# By category id, as in the annotations: the numbering of DETR, torchvision and TensorFlow.
BY_ID = tuple(UNUSED if name == "-" else name.replace("_", " ") for name in _NAMES.split())
# Without the gaps, as the YOLO families and RT-DETR number them.
IN_USE = tuple(name for name in BY_ID if name != UNUSED)

# By the number of classes. TensorFlow Lite's exports count the ids from 0.
NUMBERINGS = {len(names): names for names in (IN_USE, BY_ID, BY_ID[1:])}
