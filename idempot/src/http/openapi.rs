//! Types for OpenAPI documents.
