//! The router as the server uses it: flattened, immutable, and shared by every core.

use std::collections::BTreeMap;
use std::io;

use anser::monitor::Label;
use http::{Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustc_hash::FxHashMap;

use super::handler::Layer;
use crate::request::{Head, Span};
use crate::{Error, Handler, IntoResponse, Limits, Request, Response, Router};

pub(crate) struct Routes {
    /// Paths without parameters, which one lookup finds faster than a walk down the tree.
    fixed: FxHashMap<Box<[u8]>, Methods>,
    patterns: matchit::Router<Methods>,
    /// For each nested router with its own answer to an unknown path, innermost first.
    fallbacks: Vec<matchit::Router<EndpointId>>,
    /// The first is the outermost router's fallback.
    endpoints: Vec<Endpoint>,
    pub(crate) limits: Limits,
}

/// A handler inside all of its middleware.
pub(crate) struct Endpoint {
    pub(crate) handler: Handler,
    pub(super) label: Label,
    pub(crate) pattern: Option<String>,
    pub(crate) param_names: Vec<String>,
    pub(crate) body_max: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct EndpointId(u32);

/// The endpoints of one path.
struct Methods {
    listed: Vec<(Method, EndpointId)>,
    other: EndpointId,
}

impl Routes {
    pub(crate) fn new(router: Router) -> io::Result<Self> {
        let limits = router.limits.unwrap_or_default();
        let mut builder = Builder {
            routes: Self {
                fixed: FxHashMap::default(),
                patterns: matchit::Router::new(),
                fallbacks: Vec::new(),
                endpoints: Vec::new(),
                limits,
            },
            paths: BTreeMap::new(),
            fallbacks: Vec::new(),
        };
        let scope = Scope {
            prefix: String::new(),
            layers: Vec::new(),
            fallback: Handler::new(not_found),
            limits,
        };
        builder.add_router(router, scope)?;
        builder.finish()
    }

    #[inline]
    pub(crate) fn endpoint(&self, id: EndpointId) -> &Endpoint {
        &self.endpoints[id.0 as usize]
    }

    /// Finds the request's endpoint, and notes it and the parameters in the request.
    #[inline]
    pub(crate) fn resolve(&self, request: &mut Request) -> &Endpoint {
        request.params.clear();
        request.endpoint = match self.fixed.get(request.head.path_bytes()) {
            Some(methods) => methods.pick(&request.head.method),
            None => self.resolve_pattern(&request.head, &mut request.params),
        };
        self.endpoint(request.endpoint)
    }

    #[inline(never)]
    fn resolve_pattern(&self, head: &Head, spans: &mut Vec<Span>) -> EndpointId {
        let mut note = |params: &matchit::Params<'_, '_>| {
            for (_, value) in params.iter() {
                spans.push(Span::of(value.as_bytes(), &head.bytes));
            }
        };
        let path = head.path();
        if let Ok(found) = &self.patterns.at(path) {
            note(&found.params);
            return found.value.pick(&head.method);
        }
        let fallback = self.fallbacks.iter().find_map(|under| under.at(path).ok());
        fallback.inspect(|found| note(&found.params)).map(|found| *found.value).unwrap_or_default()
    }
}

impl Methods {
    #[inline]
    fn pick(&self, method: &Method) -> EndpointId {
        self.listed.iter().find(|listed| listed.0 == method).map_or(self.other, |listed| listed.1)
    }
}

struct Builder {
    routes: Routes,
    paths: BTreeMap<String, Path>,
    fallbacks: Vec<(String, EndpointId)>,
}

/// What a router takes from those around it.
#[derive(Clone)]
struct Scope {
    prefix: String,
    layers: Vec<Layer>,
    fallback: Handler,
    limits: Limits,
}

struct Path {
    endpoints: Vec<(Option<Method>, EndpointId)>,
    /// That of the first router to name the path, whose middleware sees its 405.
    scope: Scope,
}

impl Builder {
    fn add_router(&mut self, router: Router, mut scope: Scope) -> io::Result<()> {
        let outermost = self.routes.endpoints.is_empty();
        // A merged router's middleware must not claim every unknown path.
        let guards_prefix = !router.layers.is_empty() && !scope.prefix.is_empty();
        let has_fallback = outermost || guards_prefix || router.fallback.is_some();
        scope.layers.extend(router.layers);
        scope.limits = router.limits.unwrap_or(scope.limits);
        scope.fallback = router.fallback.unwrap_or(scope.fallback);
        if has_fallback {
            let id = self.add_endpoint(scope.fallback.clone(), None, &scope);
            if !outermost {
                self.fallbacks.push((scope.prefix.clone(), id));
            }
        }
        for route in router.routes {
            require_slash(&route.pattern)?;
            let pattern = format!("{}{}", scope.prefix, route.pattern);
            let bare = (route.pattern == "/" && pattern != "/").then(|| scope.prefix.clone());
            let id = self.add_endpoint(route.handler, Some(&pattern), &scope);
            for pattern in [pattern].into_iter().chain(bare) {
                let path = self
                    .paths
                    .entry(pattern.clone())
                    .or_insert_with(|| Path { endpoints: Vec::new(), scope: scope.clone() });
                if path.endpoints.iter().any(|taken| taken.0 == route.method) {
                    return Err(unusable(&pattern, "it has two handlers for one method"));
                }
                path.endpoints.push((route.method.clone(), id));
            }
        }
        for (prefix, nested) in router.nested {
            require_slash(&format!("{prefix}/"))?;
            let mut inner = scope.clone();
            inner.prefix += &prefix;
            self.add_router(nested, inner)?;
        }
        Ok(())
    }

    fn add_endpoint(
        &mut self,
        mut handler: Handler,
        pattern: Option<&str>,
        scope: &Scope,
    ) -> EndpointId {
        handler.wrap(&scope.layers);
        self.routes.endpoints.push(Endpoint {
            label: Label::new(&format!("{} at {}", handler.name, pattern.unwrap_or("other paths"))),
            pattern: pattern.map(str::to_owned),
            param_names: param_names(pattern.unwrap_or(&scope.prefix)),
            body_max: handler.body_max.unwrap_or(scope.limits.body_max),
            handler,
        });
        EndpointId(self.routes.endpoints.len() as u32 - 1)
    }

    fn finish(mut self) -> io::Result<Routes> {
        for (pattern, path) in std::mem::take(&mut self.paths) {
            let find = |method| path.endpoints.iter().find(|e| e.0 == method).map(|e| e.1);
            let endpoints = path.endpoints.iter().cloned();
            let mut listed: Vec<_> = endpoints.filter_map(|e| Some((e.0?, e.1))).collect();
            if let (Some(get), None) = (find(Some(Method::GET)), find(Some(Method::HEAD))) {
                listed.push((Method::HEAD, get));
            }
            let other = find(None).unwrap_or_else(|| {
                self.add_endpoint(not_allowed(&listed), Some(&pattern), &path.scope)
            });
            let methods = Methods { listed, other };
            if pattern.contains(['{', '}']) {
                insert(&mut self.routes.patterns, &pattern, methods)?;
            } else {
                self.routes.fixed.insert(as_sent(&pattern).as_bytes().into(), methods);
            }
        }
        self.fallbacks.sort_by_key(|(prefix, _)| prefix.matches('/').count());
        for (prefix, id) in self.fallbacks.into_iter().rev() {
            let mut under = matchit::Router::new();
            for suffix in ["", "/", "/{*rest}"] {
                insert(&mut under, &format!("{prefix}{suffix}"), id)?;
            }
            self.routes.fallbacks.push(under);
        }
        Ok(self.routes)
    }
}

fn insert<T>(router: &mut matchit::Router<T>, pattern: &str, value: T) -> io::Result<()> {
    router.insert(as_sent(pattern), value).map_err(|error| unusable(pattern, error))
}

/// Clients percent-encode spaces and all that is not ASCII.
fn as_sent(pattern: &str) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ');
    utf8_percent_encode(pattern, ESCAPED).to_string()
}

fn param_names(pattern: &str) -> Vec<String> {
    // A doubled brace stands for itself.
    let pattern = pattern.replace("{{", "");
    let params = pattern.split('{').skip(1);
    let names = params.filter_map(|param| Some(param.split_once('}')?.0.trim_start_matches('*')));
    names.map(str::to_owned).collect()
}

fn require_slash(pattern: &str) -> io::Result<()> {
    if !pattern.starts_with('/') {
        return Err(unusable(pattern, "it must start with `/`"));
    }
    if pattern.contains("/:") {
        return Err(unusable(pattern, "write a parameter as `{name}`, not `:name`"));
    }
    Ok(())
}

fn unusable(pattern: &str, why: impl std::fmt::Display) -> io::Error {
    let message = format!("cannot route `{pattern}`: {why}");
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

fn not_found(request: &mut Request) -> Response {
    match request.path() {
        // Only `OPTIONS` may ask about the server as a whole.
        "*" => Response::default(),
        _ => Error::from_status(StatusCode::NOT_FOUND).into_response(),
    }
}

fn not_allowed(listed: &[(Method, EndpointId)]) -> Handler {
    let mut allowed: Vec<_> = listed.iter().map(|(method, _)| method.as_str()).collect();
    if !allowed.contains(&"OPTIONS") {
        allowed.push("OPTIONS");
    }
    let allow = allowed.join(", ");
    Handler::new(move |request| {
        let response = match *request.method() {
            Method::OPTIONS => StatusCode::NO_CONTENT.into_response(),
            _ => Error::from_status(StatusCode::METHOD_NOT_ALLOWED).into_response(),
        };
        response.with_header("allow", &allow)
    })
}
