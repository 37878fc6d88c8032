//! From an HTTP request to a handler, and back.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use fencepost_protocol::{
    api::{ChildGuard, JobGuard, StatusGuard},
    partial::Reads,
    registration::{Route, UrlPath},
};
use k8s_openapi::jiff::Timestamp;
use tracing::Instrument;

use crate::{
    Webhook, body, deadline,
    error::ReviewError,
    handlers::{children, jobs, own, status},
    metrics::route_label,
    reply::Reply,
    review::Request,
    span::Origin,
    weight,
};

impl Webhook {
    /// Answers reviews, on every path that [`Route`] knows.
    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().fallback(post(review)).with_state(self.clone())
    }

    /// Whether the caller has a URL from the webhook configurations, which only the API server should have.
    async fn is_from_api_server(&self, path: &UrlPath<'_>) -> bool {
        let now = Timestamp::now();
        self.serving.url_periods().any(|published| published.admits(path.period, now))
            && self.key.has_signed(path).await
    }

    async fn answer(&self, route: &Route, request: &Request<'_>) -> Result<Reply, ReviewError> {
        match route {
            Route::Guard(route) if route.is::<StatusGuard>() => status::judge(self, route, request).await,
            Route::Strip => status::strip(self, request).await,
            _ => {
                // These handlers' state is large. In a box, only their reviews pay for it.
                let answer = Box::pin(self.answer_whole(route, request));
                let answer = answer.instrument(origin(Some(route), Some(request)).span());
                weight::within_parse_budget(&self.limits, request.weight(&Reads::All)?, answer).await
            }
        }
    }

    /// Answers on the routes that parse all of an object.
    async fn answer_whole(&self, route: &Route, request: &Request<'_>) -> Result<Reply, ReviewError> {
        match route {
            Route::Guard(route) if route.is::<ChildGuard>() => children::judge(self, route, request).await,
            Route::Guard(route) if route.is::<JobGuard>() => jobs::stamp(self, Some(&route.guard), request).await,
            Route::Guard(_) | Route::Status { .. } | Route::Strip => Err(ReviewError::UnknownRoute),
            Route::StampJob(guard) => jobs::stamp(self, guard.as_ref(), request).await,
            Route::CheckHold => jobs::check_hold(request),
            Route::UpdateJob => jobs::update(self, request).await,
            Route::PinPod => self.limits.read_live(jobs::pin(self, request)).await,
            Route::CheckGuard => own::check_guard(self, request).await,
            Route::CheckCrd => own::check_crd(self, request),
            Route::CreateRecord => own::clear_spec(request),
            Route::RecordStatus => Ok(own::keep_status(self, request)),
        }
    }
}

async fn review(State(webhook): State<Arc<Webhook>>, uri: Uri, body: Body) -> Response {
    let started = Instant::now();
    let path = UrlPath::parse(uri.path());
    if !webhook.is_from_api_server(&path).await {
        // Anyone can cause this, so it is kept out of the log and of the count of errors.
        webhook.metrics.unauthenticated();
        body::discard(body).await;
        return respond(ReviewError::Unauthenticated.code(), ReviewError::Unauthenticated.encode());
    }
    let call = webhook.recovery.call();
    let route = Route::parse(path.route);
    let mut decoded = None;
    let answered = async {
        let body = body::receive(&webhook.limits, body).await?;
        let request = Request::decode(&body.bytes)?;
        let reply = match &route {
            Some(route) => webhook.answer(route, &request).await,
            None => Err(ReviewError::UnknownRoute),
        };
        let reply = reply.inspect_err(|_| decoded = Some(origin(route.as_ref(), Some(&request))))?;
        encode(&reply, &request.uid)
    };
    let answered = deadline::start(answered).await;
    let (answer, code, body) = match answered {
        Ok((answer, body)) => (answer, 200, body),
        Err(error) => {
            let span = decoded.unwrap_or_else(|| origin(route.as_ref(), None)).span();
            tracing::warn!(parent: &span, path = path.route, error = %error, "a review has no verdict");
            ("error", error.code(), error.encode())
        }
    };
    webhook.metrics.reviewed(route.as_ref(), answer, started.elapsed());
    call.answered();
    respond(code, body)
}

fn respond(code: u16, body: Vec<u8>) -> Response {
    let code = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_REQUEST);
    (code, [(CONTENT_TYPE, "application/json")], body).into_response()
}

/// Gives the `answer` label of the metrics, and the body of the response.
fn encode(reply: &Reply, uid: &str) -> Result<(&'static str, Vec<u8>), ReviewError> {
    let encoded = reply.encode(uid).map_err(|error| ReviewError::Unavailable(error.to_string()))?;
    Ok((reply.answer(), encoded))
}

fn origin(route: Option<&Route>, request: Option<&Request<'_>>) -> Origin {
    let guard = match route {
        Some(Route::Guard(route)) => Some(route.guard.name.as_str()),
        _ => None,
    };
    Origin::new(route_label(route), guard, request)
}
