use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_config::{Region, SdkConfig};
use aws_sdk_secretsmanager::Client;
use bytes::Bytes;
use gridpost_config::SecretRef;
use gridpost_ledger::{Result, StorageError};
use gridpost_runtime::ports::Secrets;
use secrecy::{ExposeSecret, SecretString};

use crate::errors::unavailable;

const CACHE_TIME: Duration = Duration::from_secs(5 * 60);
const RECOVERY_DAYS: i64 = 7;

pub struct SecretStore {
    client: Client,
    stack: String,
    cache: RefCell<BTreeMap<SecretRef, (Instant, Bytes)>>,
}

impl SecretStore {
    pub fn new(sdk: &SdkConfig, stack: &str) -> Self {
        Self { client: Client::new(sdk), stack: stack.to_owned(), cache: RefCell::default() }
    }

    pub fn name_of(&self, secret: &SecretRef) -> String {
        match secret {
            SecretRef::Managed(name) => format!("{}/{name}", self.stack),
            SecretRef::External(name) => name.clone(),
        }
    }

    pub async fn holds(&self, secret: &SecretRef, value: &SecretString) -> bool {
        self.read(secret).await.is_ok_and(|stored| stored == value.expose_secret().as_bytes())
    }

    pub async fn write(&self, secret: &SecretRef, value: &SecretString, kms_key: Option<&str>) -> Result<()> {
        let name = self.name_of(secret);
        let action = format!("write the secret {name}");
        if !self.is_kept(secret, true).await? {
            let create = self.client.create_secret().name(&name).set_kms_key_id(kms_key.map(str::to_owned));
            return create.secret_string(value.expose_secret()).send().await.map(drop).map_err(unavailable(action));
        }
        let put = self.client.put_secret_value().secret_id(&name).secret_string(value.expose_secret());
        put.send().await.map(drop).map_err(unavailable(action))
    }

    /// Whether it is there, retired or not. With `restores`, it is then no longer retired.
    pub async fn is_kept(&self, secret: &SecretRef, restores: bool) -> Result<bool> {
        let name = self.name_of(secret);
        let action = format!("reach the secret {name}");
        match self.client.describe_secret().secret_id(&name).send().await {
            Ok(known) if restores && known.deleted_date.is_some() => {
                self.client.restore_secret().secret_id(&name).send().await.map(|_| true).map_err(unavailable(action))
            }
            Ok(_) => Ok(true),
            Err(error) if error.as_service_error().is_some_and(|it| it.is_resource_not_found_exception()) => Ok(false),
            Err(error) => Err(StorageError::unavailable(action, error)),
        }
    }

    /// It can be restored for a week.
    pub async fn retire(&self, secret: &SecretRef) -> Result<()> {
        let name = self.name_of(secret);
        let delete = self.client.delete_secret().secret_id(&name).recovery_window_in_days(RECOVERY_DAYS);
        delete.send().await.map(drop).map_err(unavailable(format!("remove the secret {name}")))
    }
}

#[async_trait(?Send)]
impl Secrets for SecretStore {
    async fn read(&self, secret: &SecretRef) -> Result<Bytes> {
        if let Some((_, value)) = self.cache.borrow().get(secret).filter(|(read_at, _)| read_at.elapsed() < CACHE_TIME)
        {
            return Ok(value.clone());
        }
        let name = self.name_of(secret);
        // Only a secret's own region knows it.
        let region = secret.region_and_account().map(|(region, _)| Region::new(region.to_owned()));
        let region = region.or_else(|| self.client.config().region().cloned());
        let request = self.client.get_secret_value().secret_id(&name).customize();
        let reply = request.config_override(aws_sdk_secretsmanager::Config::builder().region(region)).send().await;
        let reply = reply.map_err(unavailable(format!("read the secret {name}")))?;
        let value = reply.secret_string.map(String::into_bytes).or(reply.secret_binary.map(|blob| blob.into_inner()));
        let value = Bytes::from(value.unwrap_or_default());
        self.cache.borrow_mut().insert(secret.clone(), (Instant::now(), value.clone()));
        Ok(value)
    }

    fn forget(&self) {
        self.cache.borrow_mut().clear();
    }
}
