//! The real client against SFTP servers as partners set them up.

use std::process::Command;

use gridpost_runtime::ports::Failure;
use gridpost_support::direct::{DirectClient, MESSAGE_ID};
use gridpost_support::folder::Folder;
use gridpost_support::process::Ran;
use gridpost_support::sshd::Sshd;
use gridpost_support::with;
use serde_json::{Value, json};

fn client(sshd: &Sshd, settings: Value) -> DirectClient {
    let secrets = [("key", &*sshd.folder.read("client")), ("wrong", "open up")];
    DirectClient::new(&Folder::example(), with(sshd.interface("key"), settings), &secrets)
}

fn assert_arrives(sshd: &Sshd, settings: Value, folder: &str) {
    let client = client(sshd, settings);
    let body = "<a>é</a>".repeat(100_000);
    client.probe().unwrap();
    client.deliver(&body).unwrap();
    assert_eq!(sshd.files_in(folder), [format!("{MESSAGE_ID}.xml")]);
    assert!(sshd.folder.read(&format!("{folder}/{MESSAGE_ID}.xml")) == body);
}

#[test]
fn each_way_of_asking_for_a_password_needs_no_setting() {
    for quirk in ["keyboard-interactive", "key-then-password", "key-then-prompt", "password-then-key"] {
        let sshd = Sshd::with_quirk(quirk);
        let key = if quirk == "keyboard-interactive" { json!({ "private_key": null }) } else { json!({}) };
        let refusal = client(&sshd, with(key.clone(), json!({ "password": "secretsmanager:wrong" }))).deliver("<a/>");
        assert!(refusal.is_err_and(|it| it.failure == Failure::Permanent && it.detail.contains("refused the login")));
        assert_arrives(&sshd, with(key, json!({ "password": "env:PASSWORD" })), "inbox");
    }
    let refusal = client(&Sshd::with_quirk("key-then-password"), json!({})).deliver("<a/>").unwrap_err();
    assert!(refusal.detail.ends_with("it asks for password"), "{refusal}");
}

#[test]
fn a_keys_passphrase_goes_only_to_a_server_that_has_taken_the_key() {
    for (quirk, is_let_in) in [("key-then-password", true), ("keyboard-interactive", false)] {
        let sshd = Sshd::with_quirk(quirk);
        Ran::of(
            Command::new("ssh-keygen").args(["-p", "-a", "1", "-N", "sesame", "-f"]).arg(sshd.folder.path("client")),
        )
        .expect(0);
        assert_eq!(client(&sshd, json!({ "password": "env:PASSWORD" })).deliver("<a/>").is_ok(), is_let_in, "{quirk}");
    }
}

#[test]
fn a_server_with_only_nist_algorithms_needs_no_setting() {
    for (bits, cipher) in [(256, "aes128-gcm@openssh.com"), (384, "aes256-ctr"), (521, "aes256-gcm@openssh.com")] {
        let sshd = Sshd::openssh(&format!("KexAlgorithms ecdh-sha2-nistp{bits}\nCiphers {cipher}"), "");
        assert_arrives(&sshd, json!({}), "inbox");
    }
}

#[test]
fn a_direct_upload_serves_servers_that_only_take_files_and_the_error_without_it_says_so() {
    type Start = fn() -> Sshd;
    let servers: [(Start, &str); 4] = [
        (|| Sshd::openssh("", "-P stat,lstat,fstat,opendir,read"), "inbox"),
        (|| Sshd::openssh("", "-P rename,posix-rename"), "inbox"),
        (|| Sshd::openssh("", "-p open,write,close"), "inbox"),
        (|| Sshd::with_quirk("takes-away"), "taken"),
    ];
    for (start, folder) in servers {
        let sshd = start();
        let error = client(&sshd, json!({})).deliver("<a/>").unwrap_err();
        assert!(error.detail.contains(r#""upload": "direct""#) && error.failure == Failure::Permanent, "{error}");
        assert!(sshd.files_in("inbox").is_empty());
        assert_arrives(&start(), json!({ "upload": "direct" }), folder);
    }
}

#[test]
fn a_direct_upload_replaces_its_own_half_file_and_not_another_messages_file() {
    let sshd = Sshd::start();
    let mut client = client(&sshd, json!({ "upload": "direct" }));
    "day/fixed.xml".clone_into(&mut client.file_name);
    client.deliver("<first, and longer/>").unwrap();
    assert_eq!(client.deliver("<second/>").unwrap_err().failure, Failure::Permanent);
    assert_eq!(sshd.folder.read("inbox/day/fixed.xml"), "<first, and longer/>");
    client.may_have_arrived = true;
    client.deliver("<again/>").unwrap();
    assert_eq!(sshd.folder.read("inbox/day/fixed.xml"), "<again/>");
}
