"""Where access tokens are kept: a file beside the embedded server's database, or etcd."""
