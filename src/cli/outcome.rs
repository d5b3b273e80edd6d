//! How a command ends.

use crate::engine::DeviceFailure;
use crate::util::Misconfigured;

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Done = 0,
    No = 1,
    BadArguments = 2,
    Failed = 3,
    DeviceHung = 4,
}

/// An error with its exit status. `?` takes that from the error's type.
pub struct Error(pub Status, pub anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        match error.downcast_ref() {
            Some(DeviceFailure::Stopped(_)) => Self(Status::DeviceHung, error),
            _ if error.is::<Misconfigured>() => Self(Status::BadArguments, error),
            _ => Self(Status::Failed, error),
        }
    }
}

pub fn bad_arguments(error: anyhow::Error) -> Error {
    Error(Status::BadArguments, error)
}

pub type Outcome = Result<Status, Error>;
