//! From an HTTP request to a handler, and back.

use std::{
    sync::{Arc, LazyLock},
    time::Instant,
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use fencepost_protocol::{
    kinds::{AnyGuard, GuardKind},
    partial::Reads,
    registration::{Route, UrlPath},
    status::reads_of_strip,
};
use k8s_openapi::jiff::Timestamp;
use tracing::Instrument;

use crate::{
    Webhook,
    error::ReviewError,
    evidence::metrics::route_label,
    handlers::{jobs, own, status},
    http::{body, deadline, weight},
    reply::Reply,
    review::{self, Request},
    span::Origin,
};

impl Webhook {
    /// Answers reviews, on every path that [`Route`] knows.
    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().fallback(post(handle)).with_state(self.clone())
    }

    /// Whether the caller has a URL from the webhook configurations, which only the API server should have.
    async fn is_from_api_server(&self, path: &UrlPath<'_>) -> bool {
        let now = Timestamp::now();
        self.serving.url_periods().any(|published| published.admits(path.period, now))
            && self.key.has_signed(path).await
    }

    /// Gives the `answer` label of the metrics, and the body of the response.
    async fn answer(&self, route: &Route, review: &str) -> Result<(&'static str, Vec<u8>), ReviewError> {
        static READS_OF_STRIP: LazyLock<Reads> = LazyLock::new(reads_of_strip);
        // The URL names the guard, so it is known what the guard reads before any of the review is parsed.
        let judging = match route {
            Route::Guard(route) => {
                Some((route, GuardKind::by_resource(&route.resource).ok_or(ReviewError::UnknownRoute)?))
            }
            _ => None,
        };
        // A JobGuard's entry goes by all guards that select the Job.
        let judging = judging.filter(|(_, kind)| *kind != GuardKind::Job);
        let guard = match judging {
            Some((route, kind)) => self.guard(kind, &route.guard).await?,
            None => None,
        };
        let reads = match (&guard, route) {
            (Some((_, AnyGuard::Status(guard))), _) => guard.reads(),
            (None, Route::Strip) => &READS_OF_STRIP,
            _ => &Reads::All,
        };
        let answer = async {
            let mut request = Request::decode(review, reads)?;
            let reply = if let Some((route, _)) = judging {
                self.judge(route, guard.as_ref(), &mut request).await?
            } else {
                // These handlers' state is large. In a box, only their reviews pay for it.
                let answer = Box::pin(self.answer_other(route, &request));
                answer.instrument(origin(Some(route), Some(&request)).span()).await?
            };
            let encoded = reply.encode(&request.uid).map_err(|error| ReviewError::Unavailable(error.to_string()))?;
            Ok((reply.answer(), encoded))
        };
        weight::within_parse_budget(&self.limits, review::weight(review, reads)?, answer).await
    }

    async fn answer_other(&self, route: &Route, request: &Request) -> Result<Reply, ReviewError> {
        match route {
            Route::Strip => status::strip(request),
            Route::Guard(route) => jobs::stamp(self, Some(&route.guard), request).await,
            Route::StampJob => jobs::stamp(self, None, request).await,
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

async fn handle(State(webhook): State<Arc<Webhook>>, uri: Uri, body: Body) -> Response {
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
    let mut failed = None;
    let answered = async {
        let body = body::receive(&webhook.limits, body).await?;
        let review = str::from_utf8(&body.bytes).map_err(|_| ReviewError::Malformed("the body is no UTF-8".into()))?;
        let answered = webhook.answer(route.as_ref().ok_or(ReviewError::UnknownRoute)?, review).await;
        // Only a failure needs the object's name here, for the log.
        answered.inspect_err(|_| failed = Request::without_objects(review))
    };
    let answered = deadline::start(answered).await;
    let (answer, code, body) = match answered {
        Ok((answer, body)) => (answer, 200, body),
        Err(error) => {
            let span = origin(route.as_ref(), failed.as_ref()).span();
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

fn origin(route: Option<&Route>, request: Option<&Request>) -> Origin {
    let guard = match route {
        Some(Route::Guard(route)) => Some(route.guard.name.as_str()),
        _ => None,
    };
    Origin::new(route_label(route), guard, request)
}
