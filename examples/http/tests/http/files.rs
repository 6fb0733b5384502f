//! Static files: what is sent, and what never is.

use std::fs;
use std::os::unix::fs::symlink;

use anser_http::{Files, middleware};
use tempfile::TempDir;

use crate::client::{Reply, Site, get};

struct Directory {
    site: Site,
    top: TempDir,
}

impl Directory {
    fn new(configure: impl FnOnce(Files) -> Files) -> Self {
        let top = TempDir::new().unwrap();
        for (path, content) in [
            ("secret", "secret"),
            ("root/index.html", "top"),
            ("root/digits.txt", "0123456789"),
            ("root/digits.txt.gz", "gzipped"),
            ("root/digits.txt.br", "brotlied"),
            ("root/empty", ""),
            ("root/a b+é.CSS", "odd"),
            ("root/docs/index.html", "docs"),
            ("root/bare/file", ""),
            ("root/.env", "hidden"),
            ("root/.git/config", "hidden"),
        ] {
            let path = top.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let root = top.path().join("root");
        symlink("../digits.txt", root.join("docs/inside")).unwrap();
        symlink("../secret", root.join("relative")).unwrap();
        symlink(top.path(), root.join("absolute")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let made = std::process::Command::new("mkfifo").arg(root.join("fifo")).status();
        assert!(made.unwrap().success());
        let files = configure(Files::open(root).unwrap()).into_router();
        let site = Site::of(http_server::router().nest("/static", files.layer(middleware::gzip)));
        Self { site, top }
    }

    fn write(&self, name: &str, content: &[u8]) {
        fs::write(self.top.path().join("root").join(name), content).unwrap();
    }

    fn fetch(&self, name: &str, fields: &str) -> Reply {
        let request = format!("GET /static/{name} HTTP/1.1~Host: a~{fields}~");
        let mut client = self.site.send(&request);
        let reply = client.reply();
        client.assert_still_served();
        reply
    }
}

#[test]
fn files_and_indexes_come_with_their_types() {
    let directory = Directory::new(|files| files);
    for (name, content, content_type) in [
        ("", "top", "text/html; charset=utf-8"),
        ("docs/", "docs", "text/html; charset=utf-8"),
        ("digits.txt?v=1", "0123456789", "text/plain; charset=utf-8"),
        ("a%20b+%C3%A9.CSS", "odd", "text/css; charset=utf-8"),
        ("docs/inside", "0123456789", "application/octet-stream"),
        ("empty", "", "application/octet-stream"),
    ] {
        let reply = directory.fetch(name, "");
        assert_eq!((reply.ok(), reply.header("content-type")), (content, Some(content_type)));
    }
    for (target, location) in [("/static", "./static/"), ("/static/docs?q", "./docs/?q")] {
        let reply = directory.site.get(target);
        assert_eq!((reply.status, reply.header("location")), (301, Some(location)));
    }
}

#[test]
fn nothing_outside_the_root_is_sent_however_it_is_spelled() {
    for configure in [|files| files, Files::with_dotfiles] {
        let directory = Directory::new(configure);
        let absolute = directory.top.path().join("secret").display().to_string();
        for name in [
            "../secret",
            "%2e%2e/secret",
            "..%2fsecret",
            "docs/../../secret",
            "..%5csecret",
            "%252e%252e/secret",
            "%c0%ae%c0%ae/secret",
            "relative",
            "absolute/secret",
            "absolute",
            &absolute,
            &absolute.replace('/', "%2F"),
            "digits.txt%00",
            "digits.txt/",
            "loop",
            "fifo",
            "bare/",
            "none",
            &"a".repeat(5000),
        ] {
            assert_eq!(directory.fetch(name, "").status, 404, "{name}");
        }
    }
}

#[test]
fn dotfiles_are_hidden_unless_asked_for() {
    let (hiding, showing) = (Directory::new(|files| files), Directory::new(Files::with_dotfiles));
    for name in [".env", "%2eenv", ".git/config", "./.env", "docs%2F..%2F.env"] {
        assert_eq!(hiding.fetch(name, "").status, 404, "{name}");
    }
    assert_eq!(showing.fetch(".git/config", "").ok(), "hidden");
}

#[test]
fn conditions_are_weighed_in_the_order_of_the_rfc() {
    let directory = Directory::new(|files| files);
    let first = directory.fetch("digits.txt", "");
    let (tag, date) = (first.header("etag").unwrap(), first.header("last-modified").unwrap());
    let past = "Sun, 06 Nov 1994 08:49:37 GMT";
    for (status, fields) in [
        (304, format!("If-None-Match: \"x\", W/{tag}~")),
        (304, "If-None-Match: *~Range: bytes=0-0~".into()),
        (304, format!("If-Modified-Since: {date}~")),
        (200, format!("If-None-Match: \"x\"~If-Modified-Since: {date}~")),
        (200, format!("If-Modified-Since: {past}~")),
        (200, "If-Modified-Since: yesterday~".into()),
        (200, format!("If-Match: {tag}~If-Unmodified-Since: {past}~")),
        (412, format!("If-Match: W/{tag}~")),
        (412, format!("If-Unmodified-Since: {past}~")),
        (206, format!("Range: bytes=0-0~If-Range: {tag}~")),
        (206, format!("Range: bytes=0-0~If-Range: {date}~")),
        (200, format!("Range: bytes=0-0~If-Range: W/{tag}~")),
        (200, format!("Range: bytes=0-0~If-Range: {past}~")),
    ] {
        assert_eq!(directory.fetch("digits.txt", &fields).status, status, "{fields}");
    }
    directory.write("digits.txt", b"changed");
    assert_eq!(directory.fetch("digits.txt", &format!("If-None-Match: {tag}~")).ok(), "changed");
}

#[test]
fn range_gets_its_bytes_and_is_never_compressed() {
    let directory = Directory::new(Files::with_precompressed);
    for (range, status, content_range, content) in [
        ("bytes=2-4", 206, Some("bytes 2-4/10"), "234"),
        ("bytes=8-99", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=-1", 206, Some("bytes 9-9/10"), "9"),
        ("bytes=10-", 416, Some("bytes */10"), "Range Not Satisfiable\n"),
        ("bytes=0-0,2-2", 200, None, "0123456789"),
        ("lines=1-2", 200, None, "0123456789"),
    ] {
        let reply =
            directory.fetch("digits.txt", &format!("Range: {range}~Accept-Encoding: gzip~"));
        let got = (reply.status, reply.header("content-range"), reply.text());
        assert_eq!(got, (status, content_range, content));
        assert_eq!(reply.header("content-encoding"), None);
    }
}

#[test]
fn precompressed_variant_goes_to_those_who_accept_it() {
    let directory = Directory::new(Files::with_precompressed);
    for (accept, coding, content) in [
        ("gzip, zstd, br", Some("br"), "brotlied"),
        ("zstd, gzip, br;q=0", Some("gzip"), "gzipped"),
        ("deflate", None, "0123456789"),
    ] {
        let reply = directory.fetch("digits.txt", &format!("Accept-Encoding: {accept}~"));
        assert_eq!((reply.header("content-encoding"), reply.ok()), (coding, content));
        assert_eq!(reply.header("content-type"), Some("text/plain; charset=utf-8"));
        assert_eq!(reply.header("vary"), Some("accept-encoding"));
    }
}

#[test]
fn large_file_arrives_whole_in_part_and_compressed() {
    let directory = Directory::new(|files| files);
    let mut content = vec![0; 6_000_000];
    fastrand::Rng::with_seed(1).fill(&mut content);
    directory.write("large.txt", &content);
    assert!(directory.fetch("large.txt", "").body == content);
    assert!(
        directory.fetch("large.txt", "Range: bytes=70001-5000000~").body
            == content[70_001..=5_000_000]
    );

    directory.write("large.txt", &content[..300_000]);
    let compressed = directory.fetch("large.txt", "Accept-Encoding: gzip~").body;
    let mut plain = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&compressed[..]), &mut plain).unwrap();
    assert!(plain == content[..300_000]);
}

#[test]
fn file_that_shrinks_while_it_is_sent_ends_the_connection() {
    let directory = Directory::new(|files| files);
    let file = fs::File::create(directory.top.path().join("root/large")).unwrap();
    file.set_len(200_000_000).unwrap();
    let mut client = directory.site.send(&(get("/static/large") + &get("/")));
    client.head();
    file.set_len(0).unwrap();
    let mut rest = Vec::new();
    _ = std::io::Read::read_to_end(&mut client.0, &mut rest);
    assert!(rest.len() < 200_000_000 && rest.iter().all(|&byte| byte == 0));
}
