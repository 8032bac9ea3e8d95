"""Code that protoc generates from proto/dlock/v1/dlock.proto."""
