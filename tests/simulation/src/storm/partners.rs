//! How documents reach a connection: alone or in an archive, by a hub or as files that are not always ready at once.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use gridpost_domain::MessageId;

use crate::archives::{as_get_response, zip_of};
use crate::chance::pick;
use crate::features::{Afterwards, FolderSetting};
use crate::folders::{DONE_SUFFIX, id_of_file};
use crate::story::{Sent, Source};
use crate::twin::{HubEntry, World};
use crate::{meters, note};

/// The connections that `a` polls for notes and for readings. A seed may make them folders.
pub(super) const CONNECTIONS: [&str; 2] = ["first", meters::CONNECTION];

/// `next` gives a document, and the root that a hub's list has for it.
pub(super) async fn hand_in(
    world: &World,
    random: &mut Rng,
    connection: &'static str,
    mut next: impl FnMut(&mut Rng) -> (&'static str, String),
) {
    let features = world.state().story.features;
    let mailbox = world.mailbox_of(connection);
    let is_packed = features.has_archives && random.u8(..3) == 0;
    let source = mailbox.clone().map_or(Source::Folder, |mailbox| Source::Hub { mailbox });
    let mut root = "";
    let mut all = Vec::new();
    for _ in 0..if is_packed { random.u8(1..4) } else { 1 } {
        let document;
        (root, document) = next(random);
        all.push(
            world.send("a", &document, source.clone(), |id| MessageId::from_hub(&connection.parse().unwrap(), id)),
        );
    }
    let first = all[0].serial;
    let name = format!("{first:05}.{}", if is_packed { "zip" } else { "xml" });
    let packed = || zip_of(all.iter().rev().map(|sent| (format!("day/{:05}.xml", sent.serial), &sent.text)));
    let bytes = Bytes::from(if is_packed { packed() } else { all[0].text.clone().into_bytes() });
    let id = if mailbox.is_some() { all[0].id } else { id_of_file(connection, &name, &bytes) };
    for (index, sent) in all.iter().enumerate() {
        let noted = &mut world.state().story.documents[sent.serial];
        (noted.id, noted.archive) = if is_packed { (id.packed(index), Some(id)) } else { (id, None) };
    }

    match (mailbox, features.folder) {
        (None, Some(setting)) => drop_file(world, random, setting, (connection, &name), bytes).await,
        (mailbox, _) => world.state().hub.push(HubEntry {
            mailbox: mailbox.unwrap(),
            hub_id: format!("h{first}"),
            message_id: id,
            // A list that calls an archive unordered lets later messages pass it.
            root: if is_packed && root != meters::TYPE { "Ordered" } else { root }.to_owned(),
            document: if is_packed { as_get_response(&bytes) } else { all[0].text.clone() },
            is_gone: false,
        }),
    }
}

/// Its name can be seen at once, so the names are in the order of the serial numbers.
async fn drop_file(
    world: &World,
    random: &mut Rng,
    setting: FolderSetting,
    (connection, name): (&'static str, &str),
    bytes: Bytes,
) {
    let pause =
        async |random: &mut Rng| tokio::time::sleep(Duration::from_secs(pick(random, &[1, 40, 100, 400]))).await;
    let write = |name: &str, bytes: Bytes| world.write_file(connection, name, bytes);
    let change =
        |change: &dyn Fn(&mut crate::twin::File)| world.folder_twin(connection).files.get_mut(name).map(change);
    let mark = || setting.has_markers.then(|| write(&format!("{name}{DONE_SUFFIX}"), Bytes::new()));
    match random.u8(..12) {
        0 | 1 if setting.is_sftp => {
            write(name, bytes.slice(..random.usize(..bytes.len())));
            pause(random).await;
            write(name, bytes);
        }
        2 => {
            write(name, bytes);
            change(&|file| file.is_forbidden = true);
            pause(random).await;
            change(&|file| file.is_forbidden = false);
        }
        3 => {
            write(name, bytes.clone());
            mark();
            pause(random).await;
            write(name, bytes);
        }
        4 if setting.has_markers => {
            write(name, bytes);
            pause(random).await;
        }
        5 | 6 if setting.after != Afterwards::Keep && connection == CONNECTIONS[0] => {
            write(name, bytes);
            let successor = replacement_for(world, connection, name);
            change(&|file| file.successor = Some(successor.text.clone().into()));
        }
        _ => write(name, bytes),
    }
    mark();
}

/// It keeps no order, since its name is older than it is.
fn replacement_for(world: &World, connection: &str, name: &str) -> Sent {
    let unnamed = |id: &str| MessageId::from_hub(&connection.parse().unwrap(), id);
    let sent = world.send("a", &note("Plain", &["a1"], "p", "x", "1"), Source::Folder, unnamed);
    world.state().story.documents[sent.serial].id = id_of_file(connection, name, sent.text.as_bytes());
    sent
}
