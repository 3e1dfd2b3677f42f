use std::fmt;

use crate::Error;

/// The result of an operation that has run once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt<T> {
    /// What the operation returned.
    pub value: T,
    /// Whether another call ran it.
    pub replayed: bool,
}

impl<T> Receipt<T> {
    /// A receipt for testing the code that takes one.
    pub fn new(value: T, replayed: bool) -> Self {
        Self { value, replayed }
    }
}

/// Why a run or a step has no value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RunError<E> {
    /// The operation's own error, intact.
    Operation(E),
    /// The error of an earlier call, stored by `keep_failures`.
    Replayed(E),
    /// idempot's refusal or failure.
    Idempot(Error),
}

impl<E> RunError<E> {
    /// The operation's error, fresh or replayed, or else idempot's.
    pub fn into_operation_error(self) -> Result<E, Error> {
        match self {
            Self::Operation(error) | Self::Replayed(error) => Ok(error),
            Self::Idempot(error) => Err(error),
        }
    }

    /// Either error as the operation's own type: `.map_err(RunError::flatten)?`.
    pub fn flatten(self) -> E
    where
        E: From<Error>,
    {
        self.into_operation_error().unwrap_or_else(E::from)
    }

    /// Either error as the app's own type: `.map_err(RunError::merge::<AppError>)?`.
    pub fn merge<T: From<E> + From<Error>>(self) -> T {
        self.into_operation_error().map_or_else(T::from, T::from)
    }
}

impl<E> From<Error> for RunError<E> {
    fn from(error: Error) -> Self {
        Self::Idempot(error)
    }
}

impl<E: fmt::Display> fmt::Display for RunError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operation(error) | Self::Replayed(error) => error.fmt(f),
            Self::Idempot(error) => error.fmt(f),
        }
    }
}

impl<E: std::error::Error> std::error::Error for RunError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Operation(error) | Self::Replayed(error) => error.source(),
            Self::Idempot(error) => error.source(),
        }
    }
}
