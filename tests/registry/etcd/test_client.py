import pytest
import trustme
from pydantic import ValidationError

from keystate.registry.etcd import Etcd, EtcdError, EtcdSettings
from tests.support.servers import etcd_server, free_port

pytestmark = pytest.mark.cluster


async def test_a_commit_is_all_or_nothing(etcd):
    first = await etcd.put("a/1", b"one")
    assert await etcd.commit({"a/1": first, "a/2": 0}, {"a/1": None, "a/2": b"two"})
    assert await etcd.commit({"a/2": 0}, {"a/2": b"late", "a/3": b"late"}) is None
    await etcd.put("a0", b"just past the prefix")
    assert {key: item.value for key, item in (await etcd.list("a/")).items.items()} == {"a/2": b"two"}
    assert await etcd.delete("a/2")
    assert not await etcd.delete("a/2")


async def test_a_key_goes_with_its_lease(etcd):
    lease = await etcd.grant(600)
    await etcd.put("held", b"x", lease)
    assert await etcd.renew(lease)
    await etcd.revoke(lease)
    assert await etcd.get("held") is None
    assert not await etcd.renew(lease)


async def test_a_transaction_is_followed_as_one_change(etcd):
    listings = etcd.follow("a/", "c/")
    assert (await anext(listings)).items == {}
    await etcd.put("b/between", b"not ours")
    await etcd.commit({}, {"a/1": b"x", "c/1": b"y"})
    assert set((await anext(listings)).items) == {"a/1", "c/1"}
    await listings.aclose()


async def test_following_lists_again_from_time_to_time(etcd):
    await etcd.put("a/1", b"x")
    listings = etcd.follow("a/", refresh=0.05)
    assert (await anext(listings)).items == (await anext(listings)).items != {}
    await listings.aclose()


async def test_another_member_is_tried_when_one_is_down_or_silent(etcd_member, prefix, tmp_path):
    with etcd_server(tmp_path) as silent:
        silent.freeze()
        members = f"127.0.0.1:{free_port()},{silent.url},{etcd_member.url}"
        async with Etcd(EtcdSettings(etcd=members, etcd_prefix=prefix), timeout=4) as etcd:
            await etcd.put("key", b"value")
    assert etcd_member.ctl("get", f"{prefix}/key").split() == [f"{prefix}/key", "value"]


async def test_an_oversized_value_is_refused_with_advice(etcd):
    with pytest.raises(EtcdError, match="max-request-bytes"):
        await etcd.put("big", b"x" * 1_800_000)


async def test_tls_with_a_client_certificate(tmp_path):
    authority = trustme.CA()
    ca, server, client = (tmp_path / name for name in ("ca.pem", "server.pem", "client.pem"))
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("keystate.test").private_key_and_cert_chain_pem.write_to_path(client)
    flags = [f"--cert-file={server}", f"--key-file={server}", f"--trusted-ca-file={ca}", "--client-cert-auth"]
    with etcd_server(tmp_path, flags=flags) as member:
        async with Etcd(EtcdSettings(etcd=member.endpoint, etcd_ca=ca, etcd_cert=client, etcd_key=client)) as etcd:
            await etcd.put("key", b"value")
            assert (await etcd.get("key")).value == b"value"
        async with Etcd(EtcdSettings(etcd=member.url, etcd_ca=ca)) as etcd:
            with pytest.raises(EtcdError, match="TLS settings"):
                await etcd.get("key")


async def test_a_password_is_asked_for_and_outlives_a_restart(tmp_path):
    with etcd_server(tmp_path, flags=["--bcrypt-cost=4"]) as member:

        def client(**settings):
            return Etcd(EtcdSettings(etcd=member.endpoint, **settings))

        async with client(etcd_user="root", etcd_password="secret") as etcd:
            await etcd.put("key", b"before passwords")
            member.ctl("user", "add", "root:secret")
            member.ctl("user", "grant-role", "root", "root")
            member.ctl("auth", "enable")
            await etcd.put("key", b"signed in")
            listings = etcd.follow("key")
            await anext(listings)
            member.restart()
            member.ctl("--user=root:secret", "put", "/keystate/key", "restarted")
            async for listing in listings:
                if listing.items["key"].value == b"restarted":
                    break
            await listings.aclose()
        for settings, advice in (
            ({}, "Set KEYSTATE_ETCD_USER"),
            ({"etcd_user": "root", "etcd_password": "x"}, "Check"),
        ):
            async with client(**settings) as etcd:
                with pytest.raises(EtcdError, match=advice):
                    await etcd.get("key")


def test_addresses_take_the_forms_that_etcdctl_takes():
    settings = EtcdSettings(etcd="one, two:2380,https://three/,http://[::1]:5")
    assert settings.etcd_endpoints == [
        ("one:2379", False),
        ("two:2380", False),
        ("three:2379", True),
        ("[::1]:5", False),
    ]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"etcd": "host:port"}, "Write host:port"),
        ({"etcd": "ftp://host"}, "Write host:port"),
        ({"etcd": " "}, "Write host:port"),
        ({"etcd": "http://me:hunter2@host"}, "set KEYSTATE_ETCD_USER"),
        ({"etcd_user": "me"}, "go together"),
        ({"etcd_ca": "absent.pem"}, "cannot read absent.pem"),
    ],
)
def test_bad_settings_say_how_to_fix_them(settings, advice):
    with pytest.raises(ValidationError, match=advice) as refused:
        EtcdSettings(**settings)
    assert "hunter2" not in str(refused.value)
