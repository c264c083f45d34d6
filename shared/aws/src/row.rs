//! A ledger item's attributes, in the table and in its stream.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use gridpost_ledger::{IndexEntry, Item, Key, Result, StorageError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::packing::{pack, unpack};

#[derive(Serialize, Deserialize)]
struct ItemColumns {
    pk: String,
    sk: String,
    revision: String,
    format: u32,
    body: Option<String>,
    packed: Option<ByteBuf>,
    expires_at: Option<i64>,
    #[serde(flatten)]
    entry: Option<IndexColumns>,
}

#[derive(Serialize, Deserialize)]
struct IndexColumns {
    shelf: String,
    spot: String,
    summary: String,
}

impl From<IndexColumns> for IndexEntry {
    fn from(IndexColumns { shelf, spot, summary }: IndexColumns) -> Self {
        Self { key: Key { partition: shelf, sort: spot }, summary }
    }
}

fn unreadable(error: impl std::error::Error + Send + Sync + 'static) -> StorageError {
    StorageError::unreadable("a ledger item", error)
}

pub(crate) fn attributes_of(
    Item { key, revision, format, body, index, expires_at }: Item,
) -> HashMap<String, AttributeValue> {
    let packed = pack(&key, &body).map(ByteBuf::from);
    let expires_at = expires_at.map(Timestamp::as_second);
    let entry = index.map(|it| IndexColumns { shelf: it.key.partition, spot: it.key.sort, summary: it.summary });
    let body = packed.is_none().then_some(body);
    let row = ItemColumns { pk: key.partition, sk: key.sort, revision, format, body, packed, expires_at, entry };
    let mut attributes: HashMap<_, AttributeValue> = serde_dynamo::to_item(row).expect("a row is a flat struct");
    attributes.retain(|_, value| !value.is_null());
    attributes
}

pub fn item_from(attributes: impl Into<serde_dynamo::Item>) -> Result<Item> {
    let ItemColumns { pk, sk, revision, format, body, packed, expires_at, entry } =
        serde_dynamo::from_item(attributes).map_err(unreadable)?;
    let body = packed.map(|packed| unpack(&packed)).transpose().map_err(unreadable)?.or(body);
    let body = body.ok_or_else(|| StorageError::unreadable("a ledger item", "it has no body"))?;
    let expires_at = expires_at.and_then(|seconds| Timestamp::from_second(seconds).ok());
    Ok(Item { key: Key { partition: pk, sort: sk }, revision, format, body, index: entry.map(Into::into), expires_at })
}

pub(crate) fn entry_from(attributes: HashMap<String, AttributeValue>) -> Result<IndexEntry> {
    serde_dynamo::from_item::<_, IndexColumns>(attributes).map(Into::into).map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_comes_back_from_its_attributes_and_has_no_empty_ones() {
        let index = Some(IndexEntry { key: Key::single("shelf".into()), summary: "{}".into() });
        let small = Item {
            key: Key::single("a".into()),
            revision: "007".into(),
            format: 2,
            body: "{}".into(),
            index: None,
            expires_at: None,
        };
        let large = Item { body: "é".repeat(600), index, expires_at: Timestamp::from_second(9).ok(), ..small.clone() };
        for (item, count) in [(small, 5), (large, 9)] {
            let attributes = attributes_of(item.clone());
            assert_eq!(attributes.len(), count);
            assert_eq!(item_from(attributes).unwrap(), item);
        }
    }
}
