from dxonnx.cli import main

main()
