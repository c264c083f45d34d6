use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{BuildError, ProvideErrorMetadata};
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, Delete, KeysAndAttributes, Put, TransactWriteItem};
use futures::{StreamExt, TryStreamExt};
use gridpost_ledger::{Expect, IndexEntry, Item, Key, Result, StorageError, Write};
use gridpost_runtime::ports::{Ledger, Query};

use crate::errors::{is_throttling, table_error, unavailable};
use crate::row::{attributes_of, entry_from, item_from};

type Attributes = HashMap<String, AttributeValue>;

const INDEX: &str = "shelves";
const KEYS_PER_BATCH: usize = 100;
const ROUNDS_FOR_UNPROCESSED_KEYS: u32 = 8;

pub struct Table {
    client: Client,
    name: String,
}

fn text(value: &str) -> AttributeValue {
    AttributeValue::S(value.to_owned())
}

fn key_attributes(key: &Key) -> Attributes {
    HashMap::from([("pk".to_owned(), text(&key.partition)), ("sk".to_owned(), text(&key.sort))])
}

fn condition(expect: Expect) -> (Option<String>, Option<Attributes>) {
    match expect {
        Expect::Anything => (None, None),
        Expect::Absent => (Some("attribute_not_exists(pk)".to_owned()), None),
        Expect::Revision(revision) => {
            (Some("revision = :revision".to_owned()), Some(HashMap::from([(":revision".to_owned(), text(&revision))])))
        }
    }
}

fn is_conflict(code: Option<&str>) -> bool {
    code.is_some_and(|code| code.starts_with("ConditionalCheckFailed") || code.starts_with("TransactionConflict"))
}

fn write_error<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>(error: E) -> StorageError {
    if is_conflict(error.code()) { StorageError::Conflict } else { table_error("write the ledger")(error) }
}

impl Table {
    pub fn new(client: Client, name: &str) -> Self {
        Self { client, name: name.to_owned() }
    }

    async fn get_batch(&self, keys: &[Key]) -> Result<Vec<Item>> {
        let wanted = KeysAndAttributes::builder().set_keys(Some(keys.iter().map(key_attributes).collect()));
        let mut wanted = wanted.consistent_read(true).build().map_err(unavailable("read the ledger"))?;
        let mut items = Vec::new();
        for round in 0..ROUNDS_FOR_UNPROCESSED_KEYS {
            let reply = self.client.batch_get_item().request_items(&self.name, wanted).send().await;
            let reply = reply.map_err(table_error("read the ledger"))?;
            for attributes in reply.responses.into_iter().flat_map(HashMap::into_values).flatten() {
                items.push(item_from(attributes)?);
            }
            match reply.unprocessed_keys.unwrap_or_default().into_values().find(|rest| !rest.keys.is_empty()) {
                Some(rest) => wanted = rest,
                None => return Ok(items),
            }
            wanted.consistent_read = Some(true);
            tokio::time::sleep(Duration::from_millis(10 << round)).await;
        }
        Err(StorageError::throttled("read the ledger", "some keys stayed unprocessed"))
    }

    /// A page can be short, or empty, and still have a next one.
    async fn pages(&self, query: &Query, index: Option<&str>) -> Result<Vec<Attributes>> {
        let (partition, sort) = if index.is_some() { ("shelf", "spot") } else { ("pk", "sk") };
        let range = match (&query.from, &query.to) {
            (Some(from), Some(to)) if from > to => return Ok(Vec::new()),
            (Some(_), Some(_)) => format!(" AND {sort} BETWEEN :from AND :to"),
            (Some(_), None) => format!(" AND {sort} >= :from"),
            (None, Some(_)) => format!(" AND {sort} <= :to"),
            (None, None) => String::new(),
        };
        let values =
            [(":partition", Some(&query.partition)), (":from", query.from.as_ref()), (":to", query.to.as_ref())];
        let values = values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), text(value?))));
        let request = self
            .client
            .query()
            .table_name(&self.name)
            .set_index_name(index.map(str::to_owned))
            .consistent_read(index.is_none())
            .set_scan_index_forward(query.is_descending.then_some(false))
            .key_condition_expression(format!("{partition} = :partition{range}"))
            .set_expression_attribute_values(Some(values.collect()));
        let mut found = Vec::new();
        let mut start = None;
        loop {
            let limit = i32::try_from(query.limit - found.len()).unwrap_or(i32::MAX);
            let page = request.clone().limit(limit).set_exclusive_start_key(start).send().await;
            let page = page.map_err(table_error("query the ledger"))?;
            found.extend(page.items.unwrap_or_default());
            start = page.last_evaluated_key.filter(|key| !key.is_empty());
            if start.is_none() || found.len() >= query.limit {
                return Ok(found);
            }
        }
    }

    /// A transaction costs double, so one write goes alone.
    async fn commit_one(&self, write: Write) -> Result<()> {
        match write {
            Write::Put(item, expect) => {
                let (expression, values) = condition(expect);
                let put = self.client.put_item().table_name(&self.name).set_item(Some(attributes_of(item)));
                let put = put.set_condition_expression(expression).set_expression_attribute_values(values);
                put.send().await.map(drop).map_err(write_error)
            }
            Write::Delete(key, expect) => {
                let (expression, values) = condition(expect);
                let delete = self.client.delete_item().table_name(&self.name).set_key(Some(key_attributes(&key)));
                let delete = delete.set_condition_expression(expression).set_expression_attribute_values(values);
                delete.send().await.map(drop).map_err(write_error)
            }
        }
    }

    fn action(&self, write: Write) -> Result<TransactWriteItem, BuildError> {
        let action = match write {
            Write::Put(item, expect) => {
                let (expression, values) = condition(expect);
                let put = Put::builder().table_name(&self.name).set_item(Some(attributes_of(item)));
                let put = put.set_condition_expression(expression).set_expression_attribute_values(values);
                TransactWriteItem::builder().put(put.build()?)
            }
            Write::Delete(key, expect) => {
                let (expression, values) = condition(expect);
                let delete = Delete::builder().table_name(&self.name).set_key(Some(key_attributes(&key)));
                let delete = delete.set_condition_expression(expression).set_expression_attribute_values(values);
                TransactWriteItem::builder().delete(delete.build()?)
            }
        };
        Ok(action.build())
    }
}

#[async_trait(?Send)]
impl Ledger for Table {
    fn name(&self) -> String {
        self.name.clone()
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>> {
        let batches = futures::stream::iter(keys.chunks(KEYS_PER_BATCH)).map(|batch| self.get_batch(batch));
        let items: Vec<Item> = batches.buffer_unordered(8).try_concat().await?;
        let mut by_key: BTreeMap<Key, Item> = items.into_iter().map(|item| (item.key.clone(), item)).collect();
        Ok(keys.iter().map(|key| by_key.remove(key)).collect())
    }

    async fn query(&self, query: &Query) -> Result<Vec<Item>> {
        self.pages(query, None).await?.into_iter().map(item_from).collect()
    }

    async fn query_index(&self, query: &Query) -> Result<Vec<IndexEntry>> {
        self.pages(query, Some(INDEX)).await?.into_iter().map(entry_from).collect()
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let writes = match <[Write; 1]>::try_from(writes) {
            Ok([only]) => return self.commit_one(only).await,
            Err(several) => several,
        };
        let actions = writes.into_iter().map(|write| self.action(write)).collect::<Result<_, _>>();
        let actions = actions.map_err(unavailable("write the ledger"))?;
        let Err(error) = self.client.transact_write_items().set_transact_items(Some(actions)).send().await else {
            return Ok(());
        };
        // The SDK does not look into a cancelled transaction, and so repeats none that was throttled.
        let reasons = match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => cancelled.cancellation_reasons(),
            _ => &[],
        };
        if reasons.iter().any(|reason| is_throttling(reason.code())) {
            Err(StorageError::throttled("write the ledger", error))
        } else if reasons.iter().any(|reason| is_conflict(reason.code())) {
            Err(StorageError::Conflict)
        } else {
            Err(write_error(error))
        }
    }
}
