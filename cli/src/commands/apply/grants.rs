//! Exactly what the functions may reach outside the stack.

use std::collections::BTreeSet;

use gridpost_config::{
    After, AwsAccess, BucketTarget, Channel, Config, FolderPlace, FolderSettings, Format, IdentityRef, SecretRef, Trust,
};
use gridpost_ledger::keys;

use crate::stack::Stack;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grantee {
    Senders,
    HubCallers,
    Verifier,
    HubSender,
    Collector,
}

impl Grantee {
    pub fn functions(self) -> &'static [&'static str] {
        match self {
            Self::Senders => &["Deliver", "Process", "Ingest"],
            Self::HubCallers => &["Poll", "Ack"],
            Self::Verifier => &["Process"],
            Self::HubSender => &["Ack"],
            Self::Collector => &["Poll"],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Grant {
    pub grantee: Grantee,
    pub action: &'static str,
    pub resource: String,
    /// For a key that we cannot name: it may be used only to open a secret that the grantee may read anyway.
    pub is_only_for_secrets: bool,
}

pub(super) fn hub_secrets(config: &Config) -> impl Iterator<Item = &SecretRef> {
    let identities = config.namespaces.values().flat_map(|it| it.client_identity.iter().chain(&it.signing_identity));
    let trust = config
        .connections
        .values()
        .flat_map(|it| it.protocol.hub().and_then(|hub| hub.ca.as_ref()).into_iter().chain(it.trusted_signers()));
    let tokens =
        config.connections.values().filter_map(|it| it.protocol.datahub()).map(|datahub| datahub.auth.secret());
    let proxies = config.connections.values().filter_map(|it| it.protocol.hub()?.proxy.as_ref()?.secret());
    let logins = folders_in(config).flat_map(FolderSettings::secrets);
    identities
        .flat_map(IdentityRef::secrets)
        .chain(trust.filter_map(Trust::secret))
        .chain(tokens)
        .chain(proxies)
        .chain(logins)
}

fn folders_in(config: &Config) -> impl Iterator<Item = &FolderSettings> {
    config.connections.values().filter_map(|connection| connection.protocol.folder())
}

pub(super) fn receiver_secrets(config: &Config) -> impl Iterator<Item = &SecretRef> {
    config.receivers.values().flat_map(|it| it.interfaces.values()).flat_map(|it| it.channel.secrets())
}

/// The other accounts with a submitter. Their own policies are not enough to call a function of ours.
pub(super) fn submitting_accounts<'c>(stack: &Stack, config: &'c Config) -> BTreeSet<&'c str> {
    let submitters = config.namespaces.values().flat_map(|namespace| &namespace.submitters);
    let is_other_account = |id: &&str| id.len() == 12 && id.parse::<u64>().is_ok() && *id != Account::of(stack).id;
    submitters.filter_map(|arn| arn.split(':').nth(4)).filter(is_other_account).collect()
}

/// The parts of an ARN that come from the stack's own.
pub(super) struct Account<'a> {
    pub partition: &'a str,
    pub region: &'a str,
    pub id: &'a str,
}

impl<'a> Account<'a> {
    pub fn of(stack: &'a Stack) -> Self {
        let part = |index| stack.arn.split(':').nth(index).unwrap_or_default();
        Self { partition: part(1), region: part(3), id: part(4) }
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{}:{resource}", self.partition, self.region, self.id)
    }
}

struct Grants<'a> {
    stack_name: &'a str,
    account: Account<'a>,
    all: BTreeSet<Grant>,
}

pub(super) fn needed_by(stack: &Stack, config: &Config) -> BTreeSet<Grant> {
    let mut grants = Grants { stack_name: &stack.resources.stack, account: Account::of(stack), all: BTreeSet::new() };
    // The template already lets the hub's callers read the secrets that `apply` keeps for them.
    for secret in hub_secrets(config).filter(|secret| matches!(secret, SecretRef::External(_))) {
        grants.secret(Grantee::HubCallers, secret);
    }
    for secret in config.connections.values().flat_map(|it| it.trusted_signers()).filter_map(Trust::secret) {
        grants.secret(Grantee::Verifier, secret);
    }
    for folder in folders_in(config) {
        grants.folder(folder);
    }
    for secret in receiver_secrets(config) {
        grants.secret(Grantee::Senders, secret);
    }
    for interface in config.receivers.values().flat_map(|it| it.interfaces.values()) {
        let own =
            |prefix| format!("arn:{}:s3:::{}/{prefix}*", Account::of(stack).partition, stack.resources.data_bucket);
        let sender = if matches!(interface.channel, Channel::Hub(_)) { Grantee::HubSender } else { Grantee::Senders };
        if let Format::Function(function) = &interface.format {
            grants.add(sender, "lambda:InvokeFunction", &function.arn);
            grants.add(sender, "s3:PutObject", &own(keys::MAPPED));
        }
        if interface.collect.is_some() {
            grants.add(sender, "s3:PutObject", &own(keys::MANIFESTS));
        }
        if interface.output_schema.is_some() {
            grants.add(sender, "s3:GetObject", &own(keys::SCHEMA_FILES));
        }
        match &interface.channel {
            Channel::S3(target) => grants.bucket(target, interface.file_name.is_some() || interface.collect.is_some()),
            Channel::Sqs(target) => {
                let region = target.access.region.as_deref().unwrap_or(grants.account.region);
                let queue = Account { region, id: &target.account, ..grants.account }.arn("sqs", &target.name);
                grants.target(Grantee::Senders, &target.access, &["sqs:SendMessage", "sqs:GetQueueUrl"], &queue);
                if let Some(bucket) = &target.large_bodies {
                    grants.bucket(bucket, false);
                }
            }
            Channel::Hub(_) => {
                grants.add(sender, "s3:GetObject", &own(keys::RECORDS));
                grants.add(sender, "s3:PutObject", &own(keys::SENT));
                // The next in a lane may be for another of its receiver's interfaces, and so for the other function.
                let queue = |name| Account::of(stack).arn("sqs", &format!("{}-{name}", stack.resources.stack));
                grants.add(sender, "sqs:SendMessage*", &queue("receiver-*"));
                grants.add(Grantee::Senders, "sqs:SendMessage*", &queue("acknowledgements.fifo"));
            }
            Channel::Http(_) | Channel::Soap(_) | Channel::Sftp(_) => {}
        }
    }
    grants.all
}

impl Grants<'_> {
    fn add(&mut self, grantee: Grantee, action: &'static str, resource: &str) {
        self.all.insert(Grant { grantee, action, resource: resource.to_owned(), is_only_for_secrets: false });
    }

    fn secret(&mut self, grantee: Grantee, secret: &SecretRef) {
        // A secret that is shared between accounts is always under a key of its owner's.
        if let Some((region, id)) = secret.region_and_account().filter(|(_, id)| *id != self.account.id) {
            let resource = Account { region, id, ..self.account }.arn("kms", "key/*");
            self.all.insert(Grant { grantee, action: "kms:Decrypt", resource, is_only_for_secrets: true });
        }
        let action = "secretsmanager:GetSecretValue";
        let arn = match secret {
            SecretRef::External(arn) if arn.starts_with("arn:") => {
                self.add(grantee, action, arn);
                arn.clone()
            }
            SecretRef::External(name) => self.account.arn("secretsmanager", &format!("secret:{name}")),
            SecretRef::Managed(name) => {
                self.account.arn("secretsmanager", &format!("secret:{}/{name}", self.stack_name))
            }
        };
        // A secret's full ARN ends in six random characters.
        self.add(grantee, action, &format!("{arn}-??????"));
    }

    /// With names from a template, an existing object must be read to tell whose it is.
    fn bucket(&mut self, target: &BucketTarget, must_read: bool) {
        let objects = self.objects_under(&target.bucket, &target.prefix);
        let actions: &[&str] = if must_read { &["s3:PutObject", "s3:GetObject"] } else { &["s3:PutObject"] };
        self.target(Grantee::Senders, &target.access, actions, &objects);
    }

    /// The listing is not held to the prefix, or S3 would call a file that has just gone forbidden.
    fn folder(&mut self, folder: &FolderSettings) {
        let FolderPlace::S3(BucketTarget { bucket, prefix, access }) = &folder.place else { return };
        let whole = format!("arn:{}:s3:::{bucket}", self.account.partition);
        let files = self.objects_under(bucket, prefix);
        self.target(Grantee::Collector, access, &["s3:ListBucket"], &whole);
        self.target(Grantee::Collector, access, &["s3:GetObject"], &files);
        if folder.after != After::Keep {
            self.target(Grantee::Collector, access, &["s3:DeleteObject"], &files);
        }
        if let After::MoveTo(target) = &folder.after {
            self.target(Grantee::Collector, access, &["s3:PutObject"], &self.objects_under(bucket, target));
        }
    }

    fn objects_under(&self, bucket: &str, prefix: &str) -> String {
        format!("arn:{}:s3:::{bucket}/{prefix}*", self.account.partition)
    }

    fn target(&mut self, grantee: Grantee, access: &AwsAccess, actions: &[&'static str], resource: &str) {
        if let Some(role) = &access.role_arn {
            return self.add(grantee, "sts:AssumeRole", role);
        }
        for action in actions {
            self.add(grantee, action, resource);
        }
        if let Some(key) = &access.kms_key_arn {
            self.add(grantee, "kms:GenerateDataKey", key);
            self.add(grantee, "kms:Decrypt", key);
        }
    }
}
