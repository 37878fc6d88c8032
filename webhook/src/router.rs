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
    registration::{Route, UrlPath},
};
use k8s_openapi::jiff::Timestamp;
use tracing::{Instrument, Span};

use crate::{
    Webhook, body, deadline,
    error::ReviewError,
    handlers::{children, jobs, own, status},
    metrics::route_label,
    reply::Reply,
    review::Request,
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

    /// Gives the review's UID if a part of its objects shows that there is nothing to refuse, amend or log.
    fn clear(&self, route: &Route, body: &[u8]) -> Option<String> {
        match route {
            Route::Guard(route) if route.is::<StatusGuard>() => status::clear(self, route, body),
            _ => None,
        }
    }

    async fn answer(&self, route: &Route, request: &Request<'_>) -> Result<Reply, ReviewError> {
        match route {
            Route::Guard(route) if route.is::<StatusGuard>() => status::judge(self, route, request).await,
            Route::Guard(route) if route.is::<ChildGuard>() => children::judge(self, route, request).await,
            Route::Guard(route) if route.is::<JobGuard>() => jobs::stamp(self, Some(&route.guard), request).await,
            Route::Guard(_) | Route::Status { .. } => Err(ReviewError::UnknownRoute),
            Route::Strip => status::strip(request),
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
    let mut decoded_span = None;
    let answered = async {
        let body = body::receive(&webhook.limits, body).await?;
        let judge = std::pin::pin!(async {
            if let Some(uid) = route.as_ref().and_then(|route| webhook.clear(route, &body.bytes)) {
                return encode(&Reply::default(), &uid);
            }
            let request = Request::decode(&body.bytes)?;
            let span = decoded_span.insert(review_span(route.as_ref(), Some(&request))).clone();
            // The handlers' state is large. In a box, only the reviews that get this far pay for it.
            let answer = Box::pin(webhook.answer(route.as_ref().ok_or(ReviewError::UnknownRoute)?, &request));
            encode(&answer.instrument(span).await?, &request.uid)
        });
        weight::within_parse_budget(&webhook.limits, &body.bytes, judge).await
    };
    let answered = deadline::start(answered).await;
    let (answer, code, body) = match answered {
        Ok((answer, body)) => (answer, 200, body),
        Err(error) => {
            let span = decoded_span.unwrap_or_else(|| review_span(route.as_ref(), None));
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

/// Makes the span that a review's log lines belong to. `request` is `None` if the review could not be decoded.
fn review_span(route: Option<&Route>, request: Option<&Request<'_>>) -> Span {
    /// Cuts text to the longest name that Kubernetes allows, since a forged review may hold megabytes in any field.
    fn bounded(text: &str) -> &str {
        &text[..text.floor_char_boundary(253)]
    }
    let guard = match route {
        Some(Route::Guard(route)) => Some(bounded(&route.guard.name)),
        _ => None,
    };
    tracing::info_span!(
        "review",
        route = route_label(route),
        guard,
        uid = request.map(|request| bounded(&request.uid)),
        resource = request.map(|request| bounded(&request.resource.name)),
        namespace = request.map(|request| bounded(&request.namespace)),
        object = request.map(|request| bounded(&request.name)),
    )
}
