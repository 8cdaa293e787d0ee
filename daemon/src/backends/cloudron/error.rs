//! The ways in which Cloudron fails, each with what to do about it.

use reqwest::StatusCode;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use crate::core::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case", prefix = "cloudron_")]
pub enum Failure {
    #[strum(message = "Check CLOUDRON_API_TOKEN: it may be mistyped, expired, or tied to other \
        addresses. Tokens are made on the dashboard's Profile page.")]
    AuthFailed,
    #[strum(message = "The token is read-only, or its role is too low for this. Use another \
        token, or the dashboard.")]
    PermissionDenied,
    #[strum(message = "Check the name or id against the matching list tool.")]
    NotFound,
    #[strum(message = "It exists already, or it is busy. Look at its state before trying again.")]
    Conflict,
    #[strum(message = "Wait, then try again. ROOMD_CLOUDRON_RATE_LIMIT slows roomd down.")]
    RateLimited,
    #[strum(message = "Correct what the message names, then try again.")]
    Rejected,
    #[strum(message = "The server's subscription does not cover this. Tell the person.")]
    SubscriptionLimit,
    #[strum(message = "Check the outside service that the message names (DNS provider, backup \
        storage or App Store) and its credential.")]
    DependencyFailed,
    #[strum(message = "The server may be restarting. Try again shortly.")]
    ServerError,
    #[strum(message = "Check CLOUDRON_BASE_URL, the network and any proxy. `roomd doctor` tests \
        the connection.")]
    Unreachable,
    #[strum(
        message = "Check the server's certificate. For a private authority, name its PEM file \
        in SSL_CERT_FILE."
    )]
    TlsFailed,
    #[strum(message = "Try again, or raise CLOUDRON_TIMEOUT.")]
    Timeout,
    #[strum(message = "roomd follows no redirect. Set CLOUDRON_BASE_URL to the dashboard's own \
        address, such as https://my.example.com.")]
    Redirected,
    #[strum(message = "Check that CLOUDRON_BASE_URL is a Cloudron dashboard, with no \
        sign-in page in front of it.")]
    BadResponse,
    #[strum(message = "roomd speaks the API of Cloudron 9 and 10. Update the server, or use its \
        dashboard.")]
    UnsupportedVersion,
    #[strum(message = "Choose one that cloudron_list_backups shows for this app in state normal.")]
    BackupUnusable,
    #[strum(message = "In the dashboard, under Backups, download this backup's configuration. \
        Install the same Cloudron version on a fresh server, and do not activate it. Open its \
        setup page, choose to restore, and give it that file, the storage credentials and the \
        encryption password. To roll back one app instead, use one of that app's own backups.")]
    ServerRestoreUnsupported,
}

impl Failure {
    pub fn because(self, message: impl std::fmt::Display) -> Error {
        Error::new(self, message)
    }

    /// `message` is the one in Cloudron's error body, if there was such a body.
    pub fn of_status(status: StatusCode, message: Option<&str>) -> Self {
        match (status.as_u16(), message) {
            (300..400, _) => Self::Redirected,
            (401, _) => Self::AuthFailed,
            (402, _) => Self::SubscriptionLimit,
            (403, _) => Self::PermissionDenied,
            (404, None) => Self::BadResponse,
            (404, Some("No such route")) => Self::UnsupportedVersion,
            (404, _) => Self::NotFound,
            (409, _) => Self::Conflict,
            (412 | 424, _) => Self::DependencyFailed,
            (429, _) => Self::RateLimited,
            (400..500, _) => Self::Rejected,
            _ => Self::ServerError,
        }
    }

    /// Whether a retry of the same read may succeed.
    pub fn is_transient(error: &Error) -> bool {
        [Self::RateLimited, Self::ServerError, Self::Unreachable, Self::Timeout]
            .into_iter()
            .any(|failure| error.is(failure))
    }
}
