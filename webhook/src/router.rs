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
    api::{JobGuard, StatusGuard},
    registration::Route,
};

use crate::{
    Webhook, body,
    error::ReviewError,
    handlers::{jobs, own, status},
    live::in_time,
    reply::Reply,
    review::Request,
    weight,
};

impl Webhook {
    /// Answers reviews, on every path that [`Route`] knows.
    pub fn router(self: &Arc<Self>) -> Router {
        Router::new().fallback(post(review)).with_state(self.clone())
    }

    async fn answer(&self, route: &Route, request: &Request<'_>) -> Result<Reply, ReviewError> {
        match route {
            Route::Guard(route) if route.is::<StatusGuard>() => status::judge(self, route, request).await,
            Route::Guard(route) if route.is::<JobGuard>() => jobs::stamp(self, Some(&route.guard), request).await,
            Route::Guard(_) | Route::Status { .. } => Err(ReviewError::UnknownRoute),
            Route::Strip => status::strip(request),
            Route::StampJob(guard) => jobs::stamp(self, guard.as_ref(), request).await,
            Route::CheckHold => jobs::check_hold(request),
            Route::UpdateJob => jobs::update(self, request).await,
            Route::PinPod => in_time(jobs::pin(self, request)).await,
            Route::CheckGuard => own::check_guard(request),
            Route::CreateRecord => own::clear_spec(request),
            Route::RecordStatus => Ok(own::keep_status(self, request)),
        }
    }
}

async fn review(State(webhook): State<Arc<Webhook>>, uri: Uri, body: Body) -> Response {
    let started = Instant::now();
    let route = Route::parse(uri.path());
    let answered = async {
        let body = body::receive(body).await?;
        let judge = std::pin::pin!(async {
            let request = Request::decode(&body.bytes)?;
            let reply = webhook.answer(route.as_ref().ok_or(ReviewError::UnknownRoute)?, &request).await?;
            let encoded = reply.encode(&request.uid).map_err(|error| ReviewError::Unavailable(error.to_string()))?;
            Ok((reply.answer(), encoded))
        });
        weight::admit(&body.bytes, judge).await
    };
    let (answer, code, body) = match answered.await {
        Ok((answer, body)) => (answer, StatusCode::OK, body),
        Err(error) => {
            tracing::warn!(path = uri.path(), error = %error, "a review has no verdict");
            // The API server passes the message of a Status on to its client.
            let status = serde_json::json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": error.code(), "message": error.to_string()});
            (
                "error",
                StatusCode::from_u16(error.code()).unwrap_or(StatusCode::BAD_REQUEST),
                status.to_string().into_bytes(),
            )
        }
    };
    webhook.metrics.reviewed(route.as_ref(), answer, started.elapsed());
    (code, [(CONTENT_TYPE, "application/json")], body).into_response()
}
