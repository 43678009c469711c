"""What reproduce.py does. `report/script.py` copies it into a run folder."""
