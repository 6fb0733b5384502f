//! The store as its clients see it.

mod simulated;
mod sockets;

/// A request as client libraries send it.
fn request(words: &[&str]) -> String {
    let strings: String = words.iter().map(|word| bulk(word)).collect();
    format!("*{}\r\n{strings}", words.len())
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}
