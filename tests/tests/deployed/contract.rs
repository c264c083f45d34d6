//! One suite for the twins and the emulator, so that the simulation runs on storage that behaves like the real one.

use gridpost_ledger::{Expect, IndexEntry, Item, Key, Provenance, Stamp, StorageError, Write};
use gridpost_runtime::Services;
use gridpost_runtime::ports::{Blob, Query};
use gridpost_support::server::RUNTIME;
use gridpost_tests::stack::LocalStack;
use jiff::Timestamp;

fn item(sort: &str, revision: &str) -> Item {
    let key = |partition: &str| Key { partition: partition.into(), sort: sort.into() };
    let index = Some(IndexEntry { key: key("shelf"), summary: revision.into() });
    Item {
        key: key("contract"),
        revision: revision.into(),
        format: 1,
        body: "{\"é\":1}".into(),
        index,
        expires_at: None,
    }
}

async fn check_ledger(services: &Services) {
    let ledger = &services.store.ledger;
    let put = |sort, revision, expect| Write::Put(item(sort, revision), expect);
    let at = |revision: &str| Expect::Revision(revision.into());
    ledger.commit(["c", "a", "b"].map(|sort| put(sort, "1", Expect::Absent)).to_vec()).await.unwrap();
    let refused = [
        vec![put("a", "2", Expect::Absent)],
        vec![put("d", "2", at("1"))],
        vec![Write::Delete(item("a", "").key, at("0"))],
        vec![put("d", "2", Expect::Absent), put("a", "2", at("0"))],
    ];
    for writes in refused {
        assert!(matches!(ledger.commit(writes).await, Err(StorageError::Conflict)));
    }
    ledger.commit(vec![put("a", "2", at("1")), Write::Delete(item("b", "").key, Expect::Anything)]).await.unwrap();
    let keys = ["c", "d", "b", "a"].map(|sort| item(sort, "").key);
    assert_eq!(ledger.get(&keys).await.unwrap(), [Some(item("c", "1")), None, None, Some(item("a", "2"))]);

    let mut query = Query::first("contract".into(), 1);
    assert_eq!(ledger.query(&query).await.unwrap(), [item("a", "2")]);
    assert_eq!(ledger.query(&Query { is_descending: true, ..query.clone() }).await.unwrap(), [item("c", "1")]);
    query.continue_after("a");
    assert_eq!(ledger.query(&query).await.unwrap(), [item("c", "1")]);
    let range = Query { from: Some("a".into()), to: Some("b".into()), ..Query::first("shelf".into(), 9) };
    assert_eq!(ledger.query_index(&range).await.unwrap(), Vec::from_iter(item("a", "2").index));
}

async fn check_blobs(services: &Services) {
    let bucket = &services.data;
    let blob = |text: &'static str| Blob::new(text, "text/xml");
    assert_eq!((bucket.get("x/a/1").await.unwrap(), bucket.written_at("x/a/1").await.unwrap()), (None, None));
    assert!(
        bucket.create("x/a/1", blob("first")).await.unwrap() && !bucket.create("x/a/1", blob("second")).await.unwrap()
    );
    bucket.replace("x/b/2", blob("other")).await.unwrap();
    assert_eq!(bucket.get("x/a/1").await.unwrap(), Some(blob("first")));
    assert_eq!(bucket.list("x/", "x/a/1").await.unwrap(), ["x/b/2"]);
    assert_eq!(bucket.folders("x/").await.unwrap(), ["x/a/", "x/b/"]);
    // A sender's own bytes may look like ours.
    let odd = Blob::new(b"\x1f\x8b\x08\0".as_slice(), "application/gzip");
    for (key, content) in [("payloads/odd", odd), ("payloads/empty", blob("")), ("x/1.gz", blob("first"))] {
        bucket.create(key, content.clone()).await.unwrap();
        assert_eq!(bucket.get(key).await.unwrap(), Some(content));
    }
    let provenance = Provenance::Made {
        namespace: "a".parse().unwrap(),
        by: " zoë  100% ".into(),
        queue_name: "q".parse().unwrap(),
        cut_from: None,
    };
    let stamp = Stamp { at: Timestamp::UNIX_EPOCH, config_version: 1, provenance };
    for key in ["x/2", "x/2.gz"] {
        assert!(
            bucket.create_from(key, "text/xml", stamp.clone(), &|writer| writer.write_all(b"written")).await.unwrap()
        );
        assert!(!bucket.create_from(key, "text/xml", stamp.clone(), &|_| Ok(())).await.unwrap());
        assert_eq!(bucket.get(key).await.unwrap(), Some(blob("written").stamped(stamp.clone())));
        assert_eq!(bucket.head(key).await.unwrap().unwrap().first_written_at(), Timestamp::UNIX_EPOCH);
    }
    assert_eq!(bucket.written_since("x/2", Timestamp::UNIX_EPOCH).await.unwrap(), ["x/2", "x/2.gz"]);
    assert_eq!(bucket.written_since("x/2", Timestamp::MAX).await.unwrap(), [""; 0]);

    // The version before the current one takes its place, and a longer key is another object.
    bucket.replace("x/2", blob("second")).await.unwrap();
    for (count, left) in [(2, Some(blob("written").stamped(stamp))), (1, None)] {
        let versions = bucket.versions("x/2").await.unwrap();
        assert_eq!(versions.len(), count);
        bucket.delete_version("x/2", &versions.iter().find(|it| it.is_current).unwrap().id).await.unwrap();
        assert_eq!(bucket.get("x/2").await.unwrap(), left);
    }
}

#[test]
fn the_twins_keep_the_contract() {
    gridpost_simulation::twin::run(1, async |world| {
        futures::join!(check_ledger(&world.services), check_blobs(&world.services))
    });
}

#[test]
fn the_emulator_keeps_the_contract() {
    let stack = LocalStack::for_test("contract");
    let services = gridpost_aws::services(&stack.sdk, &stack.resources(), gridpost_transport::network);
    RUNTIME.block_on(async { futures::join!(check_ledger(&services), check_blobs(&services)) });
}
