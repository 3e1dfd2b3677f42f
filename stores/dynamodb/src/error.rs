use std::error::Error;

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use idempot_store::StoreError;

/// Sorts an SDK's error by what the caller does next.
pub(crate) fn classify<E>(error: SdkError<E>, table: &str) -> StoreError
where
    E: Error + ProvideErrorMetadata + Send + Sync + 'static,
{
    match &error {
        SdkError::ServiceError(reply) => {
            let status = reply.raw().status().as_u16();
            let (code, message) = (error.code(), error.message());
            refusal(
                status,
                code.unwrap_or("no error code"),
                message.unwrap_or(""),
                table,
            )
        }
        // No source: it would print the reply's body, and so a stored response.
        SdkError::ResponseError(_) => StoreError::unavailable("DynamoDB's reply was cut short"),
        SdkError::TimeoutError(_) => {
            StoreError::unavailable("DynamoDB does not answer").with_source(error)
        }
        SdkError::DispatchFailure(failure)
            if failure.is_io() || failure.is_timeout() || failure.as_other().is_some() =>
        {
            StoreError::unavailable("cannot reach DynamoDB").with_source(error)
        }
        _ => StoreError::misconfigured(
            "cannot call DynamoDB: check the credentials, the region and the endpoint",
        )
        .with_source(error),
    }
}

/// The service's message is passed on only where it is known to be harmless: the one about a wrong
/// signature quotes the request's headers, session token included.
fn refusal(status: u16, code: &str, message: &str, table: &str) -> StoreError {
    match code {
        "ProvisionedThroughputExceededException"
        | "RequestLimitExceeded"
        | "ThrottlingException"
        | "LimitExceededException" => {
            StoreError::unavailable(format!("DynamoDB is throttling `{table}`: {code}"))
        }
        "TransactionConflictException" | "ReplicatedWriteConflictException" => {
            StoreError::unavailable(format!("another write holds the DynamoDB item: {code}"))
        }
        _ if status >= 500 || matches!(status, 408 | 429) => {
            StoreError::unavailable(format!("DynamoDB answered {status}: {code}"))
        }
        "ResourceNotFoundException" => StoreError::misconfigured(format!(
            "the DynamoDB table `{table}` does not exist: create it, or set `create_table`"
        )),
        "ValidationException" if message.contains("Item size") => {
            StoreError::too_large("the item is too large for DynamoDB")
        }
        "ValidationException" => StoreError::misconfigured(format!(
            "DynamoDB refuses the call on `{table}`, whose only key must be the string `id`: {message}"
        )),
        "AccessDeniedException" => {
            StoreError::misconfigured(format!("access to `{table}` is denied: {message}"))
        }
        "UnrecognizedClientException"
        | "InvalidSignatureException"
        | "IncompleteSignatureException"
        | "ExpiredTokenException"
        | "MissingAuthenticationTokenException" => {
            StoreError::misconfigured(format!("DynamoDB refuses the credentials: {code}"))
        }
        _ => StoreError::misconfigured(format!("DynamoDB answered {status}: {code}")),
    }
}
