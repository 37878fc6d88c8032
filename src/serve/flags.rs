//! The flags that several commands have, and the parsers of their values.

use std::time::Duration;

use axum::http::Uri;
use clap::Args;
use fencepost_certs::Lifetimes;
use fencepost_controller::Authority;
use fencepost_protocol::registration::Endpoint;

use crate::ui::duration::duration;

/// How the API server reaches the webhook.
#[derive(Args)]
pub(crate) struct WebhookAddress {
    /// The webhook's Service, in Fencepost's namespace
    #[arg(long, default_value = "fencepost", value_name = "NAME")]
    service: String,
    /// Reach the webhook at this URL instead, as in https://192.0.2.1:10250
    #[arg(long, conflicts_with = "service", value_parser = https_url, value_name = "URL")]
    url: Option<Uri>,
}

#[derive(Args)]
pub(crate) struct Rotation {
    /// How long a serving certificate lasts. It is replaced after two thirds of that
    #[arg(long, default_value = "2160h", value_parser = lifetime, value_name = "DURATION")]
    cert_lifetime: Duration,
    /// How long a CA lasts. It is replaced after two thirds of that
    #[arg(long, default_value = "43800h", value_parser = lifetime, value_name = "DURATION")]
    ca_lifetime: Duration,
    /// How long a replaced CA stays trusted
    #[arg(long, default_value = "1h", value_parser = duration, value_name = "DURATION")]
    pub(crate) ca_overlap: Duration,
}

impl WebhookAddress {
    /// Returns the name that the serving certificate must have.
    pub(crate) fn host(&self, namespace: &str) -> String {
        let host = self.url.as_ref().and_then(Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
        host.unwrap_or_else(|| format!("{}.{namespace}.svc", self.service))
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        let url =
            self.url.as_ref().and_then(Uri::authority).map(|authority| Endpoint::Url(format!("https://{authority}")));
        url.unwrap_or_else(|| Endpoint::Service(self.service.clone()))
    }
}

impl Rotation {
    pub(crate) fn authority(&self, host: String) -> Authority {
        Authority::Own { host, lifetimes: Lifetimes { ca: self.ca_lifetime, leaf: self.cert_lifetime } }
    }
}

fn https_url(text: &str) -> Result<Uri, &'static str> {
    text.parse()
        .ok()
        .filter(|url: &Uri| url.scheme_str() == Some("https") && url.path() == "/")
        .ok_or("write https://HOST:PORT, with no path")
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let sensible = Duration::from_secs(30)..=Duration::from_hours(876_000);
    Some(duration(text)?).filter(|lifetime| sensible.contains(lifetime)).ok_or("choose between 30s and 876000h")
}
