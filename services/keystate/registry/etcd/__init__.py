"""Rules in etcd: one key a scope, holding its YAML."""

from keystate.registry.etcd.client import Etcd, Item, Listing
from keystate.registry.etcd.connection import EtcdError
from keystate.registry.etcd.layout import Status, Version
from keystate.registry.etcd.settings import EtcdSettings
from keystate.registry.etcd.store import RulesStore
from keystate.registry.etcd.watch import RulesWatch

__all__ = ["Etcd", "EtcdError", "EtcdSettings", "Item", "Listing", "RulesStore", "RulesWatch", "Status", "Version"]
