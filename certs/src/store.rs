//! Keeps the certificates and the hash key in their Secrets. Two controllers may race: one write wins.

use std::{collections::BTreeMap, time::SystemTime};

use fencepost_cluster::{Cluster, Doing};
use fencepost_protocol::{job::HashKey, key::SigningKey, names};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::PostParams;

use crate::{
    Error, Lifetimes,
    issue::{CertAndKey, Certificates},
};

/// The field of the TLS Secret that holds the CA. cert-manager uses the same one.
pub const CA_FIELD: &str = "ca.crt";
const CA_KEY_FIELD: &str = "ca.key";
/// The field of the TLS Secret that holds the serving certificate.
pub const CERT_FIELD: &str = "tls.crt";
pub(crate) const KEY_FIELD: &str = "tls.key";

/// Makes sure that the TLS Secret holds a CA and a certificate for `host`. Returns the CA, and when to call again.
pub async fn ensure(cluster: &Cluster, host: &str, lifetimes: Lifetimes) -> Result<(Vec<u8>, SystemTime), Error> {
    let secret = read(cluster, names::TLS_SECRET).await?;
    let pair = |cert, key| {
        let [cert, key] = [cert, key].map(|name| String::from_utf8_lossy(field(&secret, name)).into_owned());
        CertAndKey { cert, key }
    };
    let stored = Certificates { ca: pair(CA_FIELD, CA_KEY_FIELD), leaf: pair(CERT_FIELD, KEY_FIELD) };
    let (certificates, next) = stored.clone().renewed(host, lifetimes, SystemTime::now())?;
    if certificates != stored {
        let Certificates { ca, leaf } = certificates.clone();
        let fields = [(CA_FIELD, ca.cert), (CA_KEY_FIELD, ca.key), (CERT_FIELD, leaf.cert), (KEY_FIELD, leaf.key)];
        write(cluster, secret, fields.map(|(name, text)| (name, text.into_bytes()))).await?;
        tracing::info!(host, new_ca = certificates.ca != stored.ca, "issued a certificate");
    }
    Ok((certificates.ca.cert.into_bytes(), next))
}

/// Returns the hash key, and makes one if there is none. A key is never replaced.
pub async fn ensure_hash_key(cluster: &Cluster) -> Result<SigningKey, Error> {
    let secret = read(cluster, names::KEY_SECRET).await?;
    let Some(key) = SigningKey::from_secret(&secret) else {
        let bytes = random_key()?;
        write(cluster, secret, [(HashKey::FIELD, bytes.clone())]).await?;
        tracing::info!("made a hash key");
        return SigningKey::new(&bytes).ok_or(Error::Random);
    };
    if HashKey::from_secret(&secret).is_none() {
        let length = HashKey::LENGTH;
        tracing::error!(
            secret = names::KEY_SECRET,
            "the hash key is shorter than {length} bytes: restore it, or delete the Secret"
        );
    }
    Ok(key)
}

/// Makes a key that is stored nowhere.
pub fn temporary_key() -> Result<SigningKey, Error> {
    SigningKey::new(&random_key()?).ok_or(Error::Random)
}

fn random_key() -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; HashKey::LENGTH];
    crate::provider().secure_random.fill(&mut bytes).map_err(|_| Error::Random)?;
    Ok(bytes)
}

/// Returns one value of a Secret. It is empty if the Secret has no such field.
pub(crate) fn field<'a>(secret: &'a Secret, name: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(name)).map_or(&[], |bytes| &bytes.0)
}

/// Reads a Secret. If there is none, returns an empty one without a resourceVersion, which [`write`] then creates.
async fn read(cluster: &Cluster, name: &str) -> Result<Secret, Error> {
    let mut secret: Secret = cluster
        .api(&cluster.namespace)
        .get_opt(name)
        .await
        .doing(format_args!("read Secret {name}"))?
        .unwrap_or_default();
    secret.metadata.name = Some(name.to_owned());
    Ok(secret)
}

/// Stores `fields` in the Secret. It fails with 409 if another controller has written the Secret since it was read.
async fn write(
    cluster: &Cluster,
    mut secret: Secret,
    fields: impl IntoIterator<Item = (&str, Vec<u8>)>,
) -> Result<(), Error> {
    let api = cluster.api::<Secret>(&cluster.namespace);
    let name = secret.metadata.name.clone().unwrap_or_default();
    secret
        .data
        .get_or_insert_with(BTreeMap::new)
        .extend(fields.into_iter().map(|(name, bytes)| (name.to_owned(), ByteString(bytes))));
    let written = match secret.metadata.resource_version {
        Some(_) => api.replace(&name, &PostParams::default(), &secret).await,
        None => api.create(&PostParams::default(), &secret).await,
    };
    written.doing(format_args!("write Secret {name}"))?;
    Ok(())
}
