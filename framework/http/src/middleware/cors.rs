//! Cross-origin resource sharing, as the Fetch standard defines it.

use std::time::Duration;

use http::{Method, StatusCode};

use crate::{Headers, IntoResponse, Next, Request, Response};

/// Lets pages from the origins in `policy` use the router's routes, and answers their preflights.
///
/// ```
/// use anser_http::Router;
/// use anser_http::middleware::{Cors, cors};
///
/// let policy = Cors::origins(["https://app.example"]).with_credentials();
/// let router = Router::new().layer(cors(policy));
/// ```
pub fn cors(policy: Cors) -> impl AsyncFn(&mut Request, Next<'_>) -> Response {
    async move |request, next| {
        let method = request.header("access-control-request-method");
        if let (&Method::OPTIONS, Some(method)) = (request.method(), method) {
            return policy.preflight(request, method);
        }
        let mut response = next.run(request).await;
        if policy.admit(request, &mut response.headers) && !policy.exposed.is_empty() {
            let headers = &mut response.headers;
            headers.insert("access-control-expose-headers", &policy.exposed);
        }
        response
    }
}

/// Who may call from a browser, and how. An allowed origin may use any method and send any field.
#[derive(Clone, Debug)]
pub struct Cors {
    /// `None` for all.
    origins: Option<Vec<String>>,
    credentials: bool,
    exposed: String,
    max_age: Duration,
}

impl Cors {
    /// Allows these origins, each written like `https://app.example`.
    pub fn origins(origins: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let bare = |origin: &str| origin.trim_end_matches('/').to_owned();
        Self {
            origins: Some(origins.into_iter().map(|o| bare(o.as_ref())).collect()),
            ..Self::any_origin()
        }
    }

    /// Allows every origin.
    pub fn any_origin() -> Self {
        Self {
            origins: None,
            credentials: false,
            exposed: String::new(),
            max_age: Duration::from_secs(600),
        }
    }

    /// Lets requests carry cookies.
    ///
    /// # Panics
    ///
    /// After [`any_origin`](Self::any_origin): every site could then act as its visitors.
    #[must_use]
    #[track_caller]
    pub fn with_credentials(mut self) -> Self {
        assert!(self.origins.is_some(), "credentials need `Cors::origins`");
        self.credentials = true;
        self
    }

    /// Lets pages read these response fields, besides the few that they always may.
    #[must_use]
    pub fn with_exposed_headers(mut self, names: &[&str]) -> Self {
        self.exposed = names.join(", ");
        self
    }

    /// Sets how long a browser may remember a preflight; ten minutes by default.
    #[must_use]
    pub fn with_max_age(mut self, max_age: Duration) -> Self {
        self.max_age = max_age;
        self
    }

    fn preflight(&self, request: &Request, method: &str) -> Response {
        let mut response = StatusCode::NO_CONTENT.into_response();
        let headers = &mut response.headers;
        if self.admit(request, headers) {
            headers.append("access-control-allow-methods", method);
            for names in request.head.values("access-control-request-headers") {
                headers.append("access-control-allow-headers", names);
            }
            headers.append("access-control-max-age", self.max_age.as_secs().to_string());
        }
        let varies = "access-control-request-method, access-control-request-headers";
        headers.append("vary", varies);
        response
    }

    /// Adds the fields that allow the request's origin, if the policy does.
    fn admit(&self, request: &Request, headers: &mut Headers) -> bool {
        let Some(origins) = &self.origins else {
            headers.insert("access-control-allow-origin", "*");
            return true;
        };
        headers.append("vary", "origin");
        let listed = |origin: &&str| origins.iter().any(|o| o.eq_ignore_ascii_case(origin));
        let Some(origin) = request.header("origin").filter(listed) else {
            return false;
        };
        headers.insert("access-control-allow-origin", origin);
        if self.credentials {
            headers.insert("access-control-allow-credentials", "true");
        }
        true
    }
}
