"""Writers of C, ONNX and SQL. They know the Model and no front end."""
