"""Where rules come from: files and etcd."""
