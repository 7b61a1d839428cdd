"""The figures of `keystate analyze`. Each module answers one question about the traces of one scope."""
