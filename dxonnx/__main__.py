from dxonnx.commands import main

main()
