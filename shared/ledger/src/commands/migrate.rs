//! `apply` has found an acknowledgement that format 1 may have stored.

use gridpost_domain::MessageId;

use crate::ack_job::AckJob;
use crate::message::Message;
use crate::stored::with_connection;
use crate::transaction::{Applied, Transaction};

/// Gives it the connection of its message, unless it has one.
pub fn migrate_acknowledgement(transaction: &mut Transaction, id: MessageId) -> Applied<()> {
    transaction.prefetch([AckJob::key_of(id), Message::key_of(id)])?;
    let Some(item) = transaction.item(AckJob::key_of(id))? else { return Ok(()) };
    let message: Option<Message> = transaction.get(Message::key_of(id))?;
    let Some(hub) = message.as_ref().and_then(Message::hub) else {
        // Its message has been deleted by hand, and nothing can be written without that.
        transaction.delete(AckJob::key_of(id));
        return Ok(());
    };
    if let Some(job) = with_connection(item, &hub.connection)? {
        transaction.put(&job);
    }
    Ok(())
}
