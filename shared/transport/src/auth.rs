//! The headers that prove to a receiver or a hub who is calling.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use gridpost_config::{Auth, OauthClient, SecretRef};
use gridpost_domain::{MessageId, digest_parts, shorten};
use gridpost_runtime::ports::{About, CallError, Clock, Failure, SystemClock};
use jiff::Timestamp;
use reqwest::RequestBuilder;
use reqwest::header::HeaderValue;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::http;
use crate::http::{Exchange, MAX_SHORT_REPLY_BYTES};
use crate::tls::{Client, Tls};

const LONGEST_TOKEN_LIFE: u64 = 24 * 3600;
const ASSUMED_TOKEN_LIFE: u64 = 300;

#[derive(Default)]
pub(crate) struct Authenticator {
    tokens: RefCell<BTreeMap<String, (HeaderValue, Timestamp)>>,
    /// Deliveries that start together ask for one token, not one each.
    asking: Mutex<()>,
}

pub(crate) struct AuthContext<'a> {
    pub tls: &'a Tls,
    pub client: &'a Client,
    pub timeout: Duration,
}

fn sensitive(tls: &Tls, secret: &SecretRef, text: &str) -> Result<HeaderValue, CallError> {
    let mut value = HeaderValue::from_str(text).map_err(|_| tls.unusable(secret, "it cannot stand in a header"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Authenticator {
    /// Sends a request with its credential, and once more if one of the `refusals` comes and there is a new one.
    pub async fn send(
        &self,
        auth: &Auth,
        refusals: &[u16],
        AuthContext { tls, client, timeout }: AuthContext<'_>,
        request: impl Fn() -> RequestBuilder,
        limit: usize,
    ) -> Result<Exchange, CallError> {
        let deadline = Instant::now() + timeout;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let send = async |(name, value): (&str, HeaderValue)| {
            http::send(tls, client, request().header(name, value), time_left(), limit).await
        };
        let context = || AuthContext { tls, client, timeout: time_left() };
        let credential = self.header(auth, &context(), None).await?;
        let exchange = send(credential.clone()).await?;
        if !refusals.contains(&exchange.status()) {
            return Ok(exchange);
        }
        // The token may have been revoked, or the secret rotated. Such a refusal means that nothing was taken.
        let renewed = self.header(auth, &context(), Some(&credential.1)).await?;
        if renewed == credential { Ok(exchange) } else { send(renewed).await }
    }

    /// As `send`, but it leaves the second call to the next attempt.
    pub async fn send_once(
        &self,
        auth: &Auth,
        context: AuthContext<'_>,
        request: RequestBuilder,
    ) -> Result<Exchange, CallError> {
        let credential = self.header(auth, &context, None).await?;
        let request = request.header(credential.0, credential.1.clone());
        let exchange = http::send(context.tls, context.client, request, context.timeout, MAX_SHORT_REPLY_BYTES).await?;
        if exchange.status() != 401 || self.header(auth, &context, Some(&credential.1)).await? == credential {
            return Ok(exchange);
        }
        Err(CallError { failure: Failure::Temporary, ..exchange.into_error("the next attempt has a new credential") })
    }

    /// A token that was `refused` is not used again.
    pub async fn header<'a>(
        &self,
        auth: &'a Auth,
        context: &AuthContext<'_>,
        refused: Option<&HeaderValue>,
    ) -> Result<(&'a str, HeaderValue), CallError> {
        let tls = context.tls;
        Ok(match auth {
            Auth::Basic { username, password } => {
                let pair = STANDARD.encode(format!("{username}:{}", tls.secret_text(password).await?));
                ("Authorization", sensitive(tls, password, &format!("Basic {pair}"))?)
            }
            Auth::Bearer { token } => {
                ("Authorization", sensitive(tls, token, &format!("Bearer {}", tls.secret_text(token).await?))?)
            }
            Auth::Header { name, value } => (name, sensitive(tls, value, &tls.secret_text(value).await?)?),
            Auth::Oauth2(client) => ("Authorization", self.token(client, context, refused).await?),
        })
    }

    async fn token(
        &self,
        oauth: &OauthClient,
        context: &AuthContext<'_>,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, CallError> {
        let secret = context.tls.secret_text(&oauth.client_secret).await?;
        let scope = oauth.scope.as_deref().unwrap_or("");
        let audience = oauth.audience.as_deref().unwrap_or("");
        let parameters = Vec::from_iter(oauth.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let mut asked_for = vec![oauth.token_url.as_str(), &oauth.client_id, &secret, scope, audience];
        asked_for.extend(parameters.iter().flat_map(|(name, value)| [name, value]));
        let key = digest_parts(&asked_for);
        let _turn = self.asking.lock().await;
        let cached = self.tokens.borrow().get(&key).cloned();
        if let Some((token, _)) = cached.filter(|(token, until)| Some(token) != refused && *until > SystemClock.now()) {
            return Ok(token);
        }
        let mut form = vec![("grant_type", "client_credentials"), ("scope", scope), ("audience", audience)];
        form.extend(parameters);
        let mut request = context.client.http.post(oauth.token_url.clone());
        if oauth.credentials_in_body {
            form.extend([("client_id", oauth.client_id.as_str()), ("client_secret", &secret)]);
        } else {
            // RFC 6749 wants both form-encoded inside the Basic header.
            let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encoded(&oauth.client_id), Some(encoded(&secret)));
        }
        form.retain(|(_, value)| !value.is_empty());
        let about_token = |error: CallError| CallError {
            detail: format!("the token request failed: {}", error.detail),
            // Whatever became of this call, the message was not in it.
            failure: if error.failure == Failure::UnknownOutcome { Failure::Temporary } else { error.failure },
            reply: None,
            about: About::Access,
            ..error
        };
        let exchange =
            http::send(context.tls, context.client, request.form(&form), context.timeout, MAX_SHORT_REPLY_BYTES)
                .await
                .map_err(about_token)?;
        let grant: Value = serde_json::from_slice(&exchange.reply.body).unwrap_or_default();
        // Only the error's code is repeated, because the rest of such a reply may hold secrets.
        let (200, Some(token)) = (exchange.status(), grant["access_token"].as_str()) else {
            return Err(about_token(
                exchange.into_error(&shorten(grant["error"].as_str().unwrap_or("no access_token"), 60)),
            ));
        };
        let life = grant["expires_in"].as_u64().or_else(|| grant["expires_in"].as_str()?.parse().ok());
        let life = Duration::from_secs(life.unwrap_or(ASSUMED_TOKEN_LIFE).min(LONGEST_TOKEN_LIFE));
        let token = sensitive(context.tls, &oauth.client_secret, &format!("Bearer {token}"))?;
        self.tokens.borrow_mut().insert(key, (token.clone(), SystemClock.now() + life * 9 / 10));
        Ok(token)
    }
}

/// The three Standard Webhooks headers. The secret may hold several keys, for while one is being replaced.
pub(crate) async fn webhook_headers(
    tls: &Tls,
    secret: &SecretRef,
    id: MessageId,
    body: &[u8],
) -> Result<[(&'static str, String); 3], CallError> {
    let timestamp = SystemClock.now().as_second();
    let mut signatures = Vec::new();
    for key in tls.secret_text(secret).await?.split_whitespace() {
        let key = STANDARD_NO_PAD.decode(key.trim_start_matches("whsec_").trim_end_matches('='));
        let key = key.map_err(|_| tls.unusable(secret, "it is not `whsec_` and base64"))?;
        let mut signer = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &key));
        signer.update(format!("{id}.{timestamp}.").as_bytes());
        signer.update(body);
        signatures.push(format!("v1,{}", STANDARD.encode(signer.sign())));
    }
    Ok([
        ("webhook-id", id.to_string()),
        ("webhook-timestamp", timestamp.to_string()),
        ("webhook-signature", signatures.join(" ")),
    ])
}
