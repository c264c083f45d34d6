//! Reaching an SSH server whose key is pinned, and logging in by whichever way it offers.

use std::borrow::Cow;
use std::sync::Arc;

use gridpost_config::SftpTarget;
use gridpost_domain::cause_chain;
use gridpost_runtime::ports::{CallError, Failure};
use russh::client::{AuthResult, Config, Handle, Handler, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::{
    Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyBase64, PublicKeyOrCertificate, decode_secret_key,
};
use russh::{MethodKind, MethodSet, cipher, kex};

use crate::tls::Tls;

/// PAM asks once, and then sends an empty round.
const MAX_ROUNDS_OF_PROMPTS: usize = 4;

pub(super) type Ssh = Handle<PinnedKeys>;

struct Credentials {
    key: Option<Arc<PrivateKey>>,
    password: Option<String>,
    password_opens_key: bool,
}

pub(super) struct PinnedKeys(Vec<String>);

#[derive(Debug, thiserror::Error)]
pub(super) enum SshError {
    #[error("the server's host key, {0}, is not the pinned one")]
    WrongHostKey(String),
    #[error(transparent)]
    Other(#[from] russh::Error),
}

impl Handler for PinnedKeys {
    type Error = SshError;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, SshError> {
        let key = shown.public_key();
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        if self.0.contains(&fingerprint) || self.0.contains(&key.public_key_base64()) {
            return Ok(true);
        }
        Err(SshError::WrongHostKey(fingerprint))
    }
}

pub(super) fn connection_error(error: impl Into<SshError>) -> CallError {
    match error.into() {
        error @ SshError::WrongHostKey(_) => CallError::denial(cause_chain(&error)),
        error => CallError::new(Failure::Temporary, cause_chain(&error)),
    }
}

/// A server with several host keys shows the first kind that we ask for, so ask for the pinned kinds first.
fn config_for(target: &SftpTarget) -> Config {
    let pinned: Vec<Algorithm> = target
        .host_keys
        .iter()
        .flat_map(|key| russh::keys::parse_public_key_base64(key))
        .map(|key| key.algorithm())
        .collect();
    let is_pinned =
        |kind: &Algorithm| pinned.iter().any(|it| it == kind || it.clone().is_rsa() && kind.clone().is_rsa());
    let mut config = Config { nodelay: true, ..Config::default() };
    let mut kinds = config.preferred.key.to_vec();
    kinds.sort_by_key(|kind| !is_pinned(kind));
    config.preferred.key = Cow::Owned(kinds);
    // Servers in FIPS mode have only these, which russh supports but does not offer by itself.
    config.preferred.kex.to_mut().extend([kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521]);
    config.preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    config
}

pub(super) async fn connect(tls: &Tls, target: &SftpTarget) -> Result<Ssh, CallError> {
    let credentials = Credentials::read(tls, target).await?;
    let config = Arc::new(config_for(target));
    let address = (target.host.as_str(), target.port);
    let connected = russh::client::connect(config, address, PinnedKeys(target.host_keys.clone())).await;
    let mut ssh = connected.map_err(connection_error)?;
    let login = credentials.log_in(&mut ssh, &target.username).await.map_err(connection_error)?;
    let AuthResult::Failure { remaining_methods, .. } = login else { return Ok(ssh) };
    tls.secrets.forget();
    let detail = format!("the server refused the login of {}", target.username);
    if ssh.is_closed() {
        return Err(CallError::new(Failure::Temporary, detail));
    }
    let methods: Vec<String> = remaining_methods.iter().map(String::from).collect();
    Err(CallError::denial(format!("{detail}; it asks for {}", methods.join(" or "))))
}

impl Credentials {
    async fn read(tls: &Tls, target: &SftpTarget) -> Result<Self, CallError> {
        let mut credentials = Self { key: None, password: None, password_opens_key: false };
        if let Some(secret) = &target.password {
            credentials.password = Some(tls.secret_text(secret).await?);
        }
        if let Some(secret) = &target.private_key {
            let text = tls.secret_text(secret).await?;
            let plain = decode_secret_key(&text, None);
            credentials.password_opens_key = plain.is_err();
            let key = plain.or_else(|_| decode_secret_key(&text, credentials.password.as_deref()));
            let key = key.map_err(|_| tls.unusable(secret, "it is not an SSH private key that `password` opens"))?;
            credentials.key = Some(Arc::new(key));
        }
        Ok(credentials)
    }

    /// Tries each way once, when the server offers it. It may want several in a row.
    async fn log_in(&self, ssh: &mut Ssh, user: &str) -> Result<AuthResult, russh::Error> {
        let mut untried: Vec<MethodKind> = self.key.iter().map(|_| MethodKind::PublicKey).collect();
        untried.extend(self.password.iter().flat_map(|_| [MethodKind::Password, MethodKind::KeyboardInteractive]));
        let password = self.password.as_deref().unwrap_or_default();
        let mut result = ssh.authenticate_none(user).await?;
        while let AuthResult::Failure { remaining_methods, partial_success } = &result {
            // A key's passphrase is not for the server, unless it has taken the key and wants more.
            let may_try =
                |method: &MethodKind| *method == MethodKind::PublicKey || !self.password_opens_key || *partial_success;
            let Some(next) = untried.iter().position(|it| remaining_methods.contains(it) && may_try(it)) else { break };
            result = match (untried.remove(next), &self.key) {
                (MethodKind::PublicKey, Some(key)) => {
                    let hash = ssh.best_supported_rsa_hash().await?.flatten();
                    ssh.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.clone(), hash)).await?
                }
                (MethodKind::Password, _) => ssh.authenticate_password(user, password).await?,
                _ => answer_prompts(ssh, user, password).await?,
            };
        }
        Ok(result)
    }
}

async fn answer_prompts(ssh: &mut Ssh, user: &str, password: &str) -> Result<AuthResult, russh::Error> {
    let mut dialogue = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    for _ in 0..MAX_ROUNDS_OF_PROMPTS {
        let Dialogue::InfoRequest { prompts, .. } = &dialogue else { break };
        dialogue = ssh.authenticate_keyboard_interactive_respond(vec![password.to_owned(); prompts.len()]).await?;
    }
    let (remaining_methods, partial_success) = match dialogue {
        Dialogue::Success => return Ok(AuthResult::Success),
        Dialogue::Failure { remaining_methods, partial_success } => (remaining_methods, partial_success),
        Dialogue::InfoRequest { .. } => (MethodSet::from(&[MethodKind::KeyboardInteractive][..]), false),
    };
    Ok(AuthResult::Failure { remaining_methods, partial_success })
}
