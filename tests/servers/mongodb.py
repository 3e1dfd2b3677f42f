"""Makes a replica set of one node that takes writes, and the other server's first user."""

import sys

from pymongo import MongoClient

host, guarded_host = sys.argv[1:]
config = {
    "_id": "tests",
    "members": [{"_id": 0, "host": host}],
    # Each write would wait for the disk, which a build beside the tests can hold up for seconds.
    "writeConcernMajorityJournalDefault": False,
}
with MongoClient(host, directConnection=True) as node:
    node.admin.command("replSetInitiate", config)
with MongoClient(host, replicaSet="tests", w="majority") as replica_set:
    replica_set.idempot_tests.ready.insert_one({})
with MongoClient(guarded_host) as guarded:
    guarded.admin.command("createUser", "admin", pwd="admin", roles=["root"])
