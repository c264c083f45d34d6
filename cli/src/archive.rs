//! The two buckets, which can be read when their stack is gone.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use gridpost_aws::{Bucket, describe};
use gridpost_ledger::Message;
use gridpost_runtime::ports::Blobs;

use crate::arguments::{BucketArguments, Global};
use crate::exit::Misuse;
use crate::stack::{Stack, describe_stack, sign_in};

pub struct Archive {
    pub data: Rc<dyn Blobs>,
    pub audit: Rc<dyn Blobs>,
    pub stack: Option<Stack>,
}

impl Archive {
    pub async fn open(global: &Global, buckets: &BucketArguments) -> Result<Self> {
        let sdk = sign_in(global).await?;
        let s3 = aws_sdk_s3::Client::new(&sdk);
        let (data, audit) = match buckets.data_bucket.clone().zip(buckets.audit_bucket.clone()) {
            Some(named) => named,
            None => match describe_stack(&sdk, &global.stack).await? {
                Some(described) => {
                    let stack = Stack::of(sdk, &global.stack, described)?;
                    let services = &stack.services;
                    return Ok(Self { data: services.data.clone(), audit: services.audit.clone(), stack: Some(stack) });
                }
                None => (
                    left_by(&s3, &global.stack, "databucket").await?,
                    left_by(&s3, &global.stack, "auditbucket").await?,
                ),
            },
        };
        Ok(Self { data: Rc::new(Bucket::new(s3.clone(), &data)), audit: Rc::new(Bucket::new(s3, &audit)), stack: None })
    }

    pub async fn message(&self, id: &str) -> Result<Message> {
        let stack = self.stack.as_ref().with_context(|| format!("with no stack, `{id}` must be one of our own ids"))?;
        stack.message(id).await
    }
}

/// CloudFormation names a bucket after its stack and its logical id.
async fn left_by(s3: &aws_sdk_s3::Client, stack: &str, logical_id: &str) -> Result<String> {
    let prefix = format!("{}-{logical_id}-", stack.to_lowercase());
    let remedy = "name your stack with --stack, or its buckets with --data-bucket and --audit-bucket";
    let listed = s3.list_buckets().prefix(&prefix).send().await.map_err(|error| {
        anyhow!("there is no stack `{stack}`, and its buckets cannot be listed ({}); {remedy}", describe(&error))
    })?;
    let names = listed.buckets().iter().filter_map(|bucket| bucket.name());
    match Vec::from_iter(names.filter(|name| name.starts_with(&prefix)))[..] {
        [only] => Ok(only.to_owned()),
        [] => bail!(Misuse(format!("there is no stack `{stack}`, and no bucket {prefix}*; {remedy}"))),
        ref several => {
            bail!(Misuse(format!(
                "there is no stack `{stack}`, and it may have had any of {}; {remedy}",
                several.join(", ")
            )))
        }
    }
}
