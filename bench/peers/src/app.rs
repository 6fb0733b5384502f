//! What the peers' versions of the `app-` workloads' application share.

use serde::Serialize;

use crate::BODY;

/// The body of `/json`, before it is serialised.
#[derive(Serialize)]
pub struct Message {
    message: &'static str,
}

/// What `/json` answers.
pub const MESSAGE: Message = Message { message: BODY };

/// What a path leads to.
#[derive(Clone, Copy)]
pub enum Route {
    Json,
    Upload,
    Layered,
    Thing,
    Part,
}

/// Each pattern with its route. 200 of them have parameters.
pub fn routes() -> impl Iterator<Item = (String, Route)> {
    let fixed = [("/json", Route::Json), ("/upload", Route::Upload), ("/layered", Route::Layered)];
    let things = (0..100).flat_map(|kind| {
        let thing = format!("/api/v1/things{kind}/{{id}}");
        [(format!("{thing}/parts/{{part}}"), Route::Part), (thing, Route::Thing)]
    });
    fixed.map(|(pattern, route)| (pattern.to_owned(), route)).into_iter().chain(things)
}

/// The routes, for a server that has no router of its own.
pub fn router() -> &'static matchit::Router<Route> {
    let mut router = matchit::Router::new();
    for (pattern, route) in routes() {
        router.insert(pattern, route).expect("the patterns do not conflict");
    }
    Box::leak(Box::new(router))
}

/// Whether the parameters of [`Route::Part`] name a part.
pub fn has_part(params: &matchit::Params) -> bool {
    let number = |name| params.get(name)?.parse::<u64>().ok();
    number("id").zip(number("part")).is_some_and(|(id, part)| part < id)
}
