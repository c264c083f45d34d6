use std::time::Duration;

use gridpost_domain::{
    ClosingHours, ConnectionId, DailyStretch, InterfaceId, NamespaceId, Rate, ReceiverId, digest_parts,
};
use gridpost_template::Escaping;
use schemars::JsonSchema;
use serde::Deserialize;

use super::channels::{ChannelKeys, S3Keys, SftpKeys, read_channel};
use super::collecting::{CollectKeys, read_cutoff, review_tables};
use super::context::{Context, Declared};
use super::formats::{FileUse, FormatKeys, read_file_name, read_format, read_output_schema};
use super::settings::{HeaderText, RetryKeys, Span};
use super::shape::{List, Named, entries};
use super::{settings, shape};
use crate::model::{Connection, Interface, Receiver};
use crate::report::Location;
use crate::{Format, Upload};

/// `sweep` wakes what was held once a minute, and no call begins in the last minute.
const SHORTEST_OPENING: Duration = Duration::from_secs(5 * 60);

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReceiverFile {
    /// a namespace's name
    allowed_namespaces: List<NamespaceId>,
    enabled: Option<bool>,
    retry: Option<RetryKeys>,
    #[schemars(range(min = 1, max = 1000))]
    max_concurrency: Option<u32>,
    rate: Option<Rate>,
    /// a stretch of each day, such as "01:00-03:00" or "22:00-06:00"
    closed: List<DailyStretch>,
    /// one way into this receiver
    #[schemars(required)]
    interfaces: Named<InterfaceId, InterfaceKeys>,
}

#[derive(Deserialize, JsonSchema)]
struct InterfaceKeys {
    #[serde(flatten)]
    format: FormatKeys,
    /// the path of an XSD file
    output_schema: Option<String>,
    content_type: Option<HeaderText>,
    timeout: Option<Span>,
    collect: Option<CollectKeys>,
    #[serde(flatten)]
    channel: ChannelKeys,
}

pub(super) struct DeclaredReceiver {
    pub model: Receiver,
    /// Broken interfaces too.
    pub interface_names: Vec<InterfaceId>,
}

type Connections = Declared<ConnectionId, Connection>;

pub(super) fn read_all(context: &Context<'_>, connections: &Connections) -> Declared<ReceiverId, DeclaredReceiver> {
    let files = context.folder.list("receivers", "json").into_iter();
    files.map(|(id, path): (ReceiverId, String)| (id.clone(), read(context, connections, &id, &path))).collect()
}

fn read(context: &Context<'_>, connections: &Connections, id: &ReceiverId, path: &str) -> Option<DeclaredReceiver> {
    let as_written = context.folder.json_value(path)?;
    let file = context.folder.place(path);
    let keys: ReceiverFile = shape::read(as_written.clone(), &file)?;
    let mut model = Receiver {
        enabled: keys.enabled.unwrap_or(true),
        retry: settings::retry(keys.retry, &file),
        allowed_namespaces: keys.allowed_namespaces.map(|names| names.into_iter().flatten().collect()),
        max_concurrency: keys.max_concurrency.unwrap_or(5),
        interfaces: Default::default(),
        rate: keys.rate,
        closed: ClosingHours(keys.closed.into_iter().flatten().flatten().collect()),
    };
    if model.closed.longest_opening() < SHORTEST_OPENING {
        file.key("closed").error("it is never open for five minutes on end", "to pause it, set \"enabled\": false");
    }
    let mut interface_names = Vec::new();
    for (name, keys, place) in entries(keys.interfaces, file.key("interfaces")) {
        // A secret is named after its target, so that it can never be sent to the address that it replaces.
        let target =
            ["url", "host"].map(|key| as_written["interfaces"][name.as_str()][key].as_str().unwrap_or_default());
        let secret_prefix = format!("receivers/{id}/{name}-{}", &digest_parts(&target)[..8]);
        let interface = keys.and_then(|keys| read_interface(context, connections, keys, &place, &secret_prefix));
        model.interfaces.extend(interface.map(|interface| (name.clone(), interface)));
        interface_names.push(name);
    }
    Some(DeclaredReceiver { model, interface_names })
}

fn read_interface(
    context: &Context<'_>,
    connections: &Connections,
    keys: InterfaceKeys,
    entry: &Location<'_>,
    secret_prefix: &str,
) -> Option<Interface> {
    let format = read_format(context, keys.format, entry);
    let timeout = settings::timeout(keys.timeout, entry);
    let file_name = match &keys.channel {
        ChannelKeys::S3(S3Keys { file_name, .. }) | ChannelKeys::Sftp(SftpKeys { file_name, .. }) => file_name.clone(),
        ChannelKeys::Http(_) | ChannelKeys::Soap(_) | ChannelKeys::Sqs(_) | ChannelKeys::Hub(_) => None,
    };
    let may_replace = matches!(&keys.channel, ChannelKeys::Sftp(SftpKeys { upload: Some(Upload::Direct), .. }));
    let file_use = FileUse { may_replace, is_collected: keys.collect.is_some() };
    let file_name = file_name.and_then(|source| read_file_name(&source, file_use, &entry.key("file_name")));
    let collect = keys.collect.and_then(|keys| read_cutoff(keys, &entry.key("collect")));
    let needs_xml = match keys.channel {
        ChannelKeys::Soap(_) => Some("a SOAP Body holds XML"),
        ChannelKeys::Hub(_) => Some("a hub takes XML"),
        _ => None,
    };
    let channel = read_channel(context, connections, keys.channel, entry, secret_prefix);
    let format = format?;
    if let Some(problem) = needs_xml
        && !matches!(format, Format::Xml | Format::Function(_) | Format::Template { escaping: Escaping::Xml, .. })
    {
        return entry.key("format").refuse(problem, "use \"xml\", a function, or a template that writes XML");
    }
    let output_schema =
        keys.output_schema.and_then(|it| read_output_schema(context, &it, &format, &entry.key("output_schema")));
    let content_type = keys.content_type.map(|it| it.0);
    let interface = Interface { channel: channel?, format, content_type, file_name, timeout, output_schema, collect };
    review_tables(&interface, entry);
    Some(interface)
}
