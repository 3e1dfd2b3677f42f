use axum::Router;
use futures_util::future::LocalBoxFuture;
use idempot_lambda::LambdaLayer;

use super::Probe;

pub fn serve(probe: Probe) -> LocalBoxFuture<'static, Result<(), lambda_http::Error>> {
    let app = super::axum::guarded(super::axum::app(probe));
    // `lambda_http` puts API Gateway's stage before the path.
    let staged = Router::new().nest("/{stage}", app.clone());
    let app = app.fallback_service(staged).layer(LambdaLayer::new());
    Box::pin(lambda_http::run(app))
}
