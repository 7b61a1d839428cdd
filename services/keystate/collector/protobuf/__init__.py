"""Events in protobuf, as the gRPC service takes them."""
