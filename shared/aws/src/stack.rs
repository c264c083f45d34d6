use std::rc::Rc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, SdkConfig};
use gridpost_runtime::ports::{Channels, Network, Secrets, SystemClock};
use gridpost_runtime::{Services, Store};

use crate::channels::AwsClients;
use crate::function::LambdaClients;
use crate::{Bucket, Queues, Resources, SecretStore, Table};

/// The SDK's own read time-outs are minutes long, or absent.
pub fn sdk_config() -> ConfigLoader {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(3))
        .operation_attempt_timeout(Duration::from_secs(10))
        .operation_timeout(Duration::from_secs(20));
    aws_config::defaults(BehaviorVersion::v2026_12_14())
        .timeout_config(timeouts.build())
        .retry_config(RetryConfig::standard().with_max_attempts(3).with_initial_backoff(Duration::from_millis(100)))
}

pub fn services(sdk: &SdkConfig, resources: &Resources, network: impl FnOnce(Rc<dyn Secrets>) -> Network) -> Services {
    let s3 = aws_sdk_s3::Client::new(sdk);
    let ledger = Table::new(aws_sdk_dynamodb::Client::new(sdk), &resources.table);
    let doorbell = Queues::new(aws_sdk_sqs::Client::new(sdk), resources.clone());
    let secrets: Rc<dyn Secrets> = Rc::new(SecretStore::new(sdk, &resources.stack));
    let network = network(secrets.clone());
    let mut store = Store::new(Rc::new(ledger), Rc::new(doorbell), Rc::new(SystemClock), resources.retention);
    store.payload_retention = resources.payload_retention;
    Services {
        store,
        data: Rc::new(Bucket::new(s3.clone(), &resources.data_bucket)),
        audit: Rc::new(Bucket::new(s3, &resources.audit_bucket)),
        secrets,
        hubs: network.hubs,
        channels: Channels { network: network.channels, aws: Rc::new(AwsClients::new(sdk)) },
        functions: Rc::new(LambdaClients::new(sdk)),
        settings: Default::default(),
    }
}
