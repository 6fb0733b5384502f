//! Files on a real disk, warm and cold.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::{RwLock, mpsc};

use anser::fs::{self, Dir, FileKind, Options};
use anser::{Conn, Driver, Either, select, task, time};
use rustix::fs::{Advice, CWD, FileType, Mode};
use tempfile::TempDir;

use crate::support::{PATIENCE, alone, connect, millis, noise, read_to_end, run, server};

on_both_drivers!(
    what_is_written_is_read_back,
    bad_requests_are_errors,
    no_path_leaves_a_directory,
    ranges_arrive_in_order_with_other_output,
    range_past_the_end_of_the_file_fails,
    peer_that_takes_no_file_is_dropped,
    opens_that_are_given_up_leak_no_descriptor,
    what_waits_for_the_disk_leaves_the_loop_free,
);

const SIZE: usize = 12 << 20;

fn contents() -> Vec<u8> {
    (0..SIZE >> 20).map(|seed| noise(seed, 1 << 20)).collect::<Vec<_>>().concat()
}

/// A directory beneath `parent`, with the contents in a file named `large`.
fn directory_in(parent: &Path) -> TempDir {
    let directory = tempfile::tempdir_in(parent).unwrap();
    std::fs::write(directory.path().join("large"), contents()).unwrap();
    directory
}

fn directory() -> TempDir {
    directory_in(&std::env::temp_dir())
}

fn evict(path: &Path) {
    let file = std::fs::File::open(path).unwrap();
    file.sync_all().unwrap();
    rustix::fs::fadvise(&file, 0, None, Advice::DontNeed).unwrap();
}

fn what_is_written_is_read_back(driver: Driver) {
    let directory = directory();
    run(driver, async move {
        let path = directory.path().join("new");
        let file = fs::create(&path).await?;
        file.write_at(3, "world").await?;
        file.sync_data().await?;
        file.write_at(0, "hi").await?;
        file.sync_all().await?;
        assert_eq!(file.read_at(0, 100).await?, "hi\0world");
        assert_eq!(file.read_at(8, 100).await?, "");
        let metadata = fs::metadata(&path).await?;
        assert_eq!((metadata.kind, metadata.len), (FileKind::Regular, 8));
        assert_eq!(metadata.modified, std::fs::metadata(&path)?.modified()?);
        fs::write(&path, "short").await?;
        assert_eq!(fs::read(&path).await?, b"short");

        let (large, expected) = (directory.path().join("large"), contents());
        evict(&large);
        assert!(fs::open(&large).await?.read_at(5, 70_000).await? == expected[5..70_005]);
        assert!(fs::read(&large).await? == expected);
        assert!(fs::read("/proc/self/status").await?.starts_with(b"Name:"));
        Ok(())
    });
}

fn bad_requests_are_errors(driver: Driver) {
    let directory = directory();
    run(driver, async move {
        let at = |name| directory.path().join(name);
        assert_eq!(fs::open(at("missing")).await.unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(fs::open("a\0b").await.unwrap_err().kind(), ErrorKind::InvalidInput);
        let taken = Options::write().create_new().open(at("large")).await;
        assert_eq!(taken.unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert!(Options::read().truncate().open(at("large")).await.is_err());
        assert_eq!(fs::read(at(".")).await.unwrap_err().kind(), ErrorKind::IsADirectory);

        let file = fs::open(at("large")).await?;
        assert!(file.write_at(0, "x").await.is_err());
        assert!(file.read_at(u64::MAX, 1).await.is_err());
        assert!(file.read_at(0, usize::MAX).await.is_err());
        assert_eq!(file.metadata()?.len, SIZE as u64);

        rustix::fs::mknodat(CWD, at("pipe"), FileType::Fifo, Mode::RWXU, 0)?;
        assert_eq!(fs::open(at("pipe")).await?.metadata()?.kind, FileKind::Special);
        Ok(())
    });
}

fn no_path_leaves_a_directory(driver: Driver) {
    let directory = directory();
    run(driver, async move {
        let (outside, root) = (directory.path().join("large"), directory.path().join("root"));
        std::fs::create_dir_all(root.join("inner"))?;
        std::fs::write(root.join("page"), "page")?;
        symlink("../page", root.join("inner/inward"))?;
        symlink("../large", root.join("outward"))?;
        symlink(&outside, root.join("absolute"))?;
        let dir = Dir::new(&root)?;
        for path in ["page", "inner/../page", "inner/inward"] {
            assert_eq!(dir.open(path).await?.read_at(0, 10).await?, "page");
        }
        for path in ["../large", "outward", "absolute", outside.to_str().unwrap()] {
            assert_eq!(dir.open(path).await.unwrap_err().kind(), ErrorKind::CrossesDevices);
        }
        Ok(())
    });
}

fn ranges_arrive_in_order_with_other_output(driver: Driver) {
    const RANGES: [(usize, usize); 5] = [(7, 7), (1, 900), (3, 70_000), (0, SIZE), (5, 1 << 20)];
    let contents = contents();
    let expected = RANGES.map(|(start, end)| [b"<", &contents[start..end], b">"].concat()).concat();
    let in_memory = Some(Path::new("/dev/shm")).filter(|path| path.is_dir());
    for directory in in_memory.map(directory_in).into_iter().chain([directory()]) {
        let path = directory.path().join("large");
        let file = fs::File::from(std::fs::File::open(&path).unwrap());
        let send = async |conn: Conn, file: fs::File| {
            for (start, end) in RANGES {
                conn.write("<");
                file.send(conn, start as u64..end as u64).await?;
                conn.write(">");
            }
            io::Result::Ok(())
        };
        let server = server(driver).serve(move |conn| send(conn, file.clone())).start().unwrap();
        let client = connect(server.local_addr());
        std::thread::sleep(millis(50));
        assert!(read_to_end(&client) == expected, "warm");
        evict(&path);
        assert!(read_to_end(&connect(server.local_addr())) == expected, "cold");
    }
}

/// How sending `len` bytes of the large file ends, if the client does this.
fn failure_of_send(driver: Driver, len: usize, client: fn(&std::net::TcpStream)) -> ErrorKind {
    let (directory, (report, reports)) = (directory(), mpsc::channel());
    let path = directory.path().join("large");
    let handler = move |conn: Conn| {
        let (opening, report) = (fs::open(&path), report.clone());
        async move {
            conn.recv().await?;
            let file = opening.await?;
            _ = report.send(file.send(conn, 0..len as u64).await);
            io::Result::Ok(())
        }
    };
    let patience = if len > SIZE { PATIENCE } else { millis(200) };
    let server = server(driver).limits(move |limits| limits.stall_timeout = patience);
    let server = server.serve(handler).start().unwrap();
    let mut stream = connect(server.local_addr());
    stream.write_all(b"go").unwrap();
    client(&stream);
    reports.recv_timeout(PATIENCE).unwrap().unwrap_err().kind()
}

fn range_past_the_end_of_the_file_fails(driver: Driver) {
    let kind = failure_of_send(driver, SIZE + 100_000, |stream| {
        assert_eq!(read_to_end(stream).len(), SIZE);
    });
    assert_eq!(kind, ErrorKind::UnexpectedEof);
}

fn peer_that_takes_no_file_is_dropped(driver: Driver) {
    assert_eq!(failure_of_send(driver, SIZE, |_| ()), ErrorKind::TimedOut);
}

/// With every thread of the blocking pool held, the disk is as slow as can be. An operation that
/// ends all the same has run on the loop.
fn what_waits_for_the_disk_leaves_the_loop_free(driver: Driver) {
    static DISK: RwLock<()> = RwLock::new(());
    alone(|| {
        let directory = directory();
        let (large, pipe) = (directory.path().join("large"), directory.path().join("pipe"));
        rustix::fs::mknodat(CWD, &pipe, FileType::Fifo, Mode::RWXU, 0).unwrap();
        let in_memory = rustix::fs::statfs(&large).unwrap().f_type == libc::TMPFS_MAGIC;
        let held = DISK.write().unwrap();
        run(driver, async move {
            let file = Options::read_write().open(&large).await?;
            let pipe = fs::open(pipe).await?;
            evict(&large);
            (0..256).for_each(|_| drop(task::spawn_blocking(|| drop(DISK.read()))));

            let cold = [1, 4, 7, 10].map(|mib| task::spawn(file.read_at(mib << 20, 1 << 20)));
            let slow = [
                task::spawn(file.sync_all()),
                task::spawn(file.write_at(0, "x")),
                task::spawn(fs::write(directory.path().join("new"), "x")),
            ];
            let pipe = task::spawn(pipe.read_at(0, 1));
            time::sleep(millis(20)).await?;
            assert!(slow.iter().all(|task| task.id().is_live()));
            // A fast disk can finish reading ahead before the kernel looks again.
            assert!(in_memory || cold.iter().any(|task| task.id().is_live()));

            drop(held);
            for (task, seed) in cold.into_iter().zip([1, 4, 7, 10]) {
                assert!(task.await?? == noise(seed, 1 << 20));
            }
            for task in slow {
                task.await??;
            }
            assert_eq!(pipe.await?.unwrap_err().kind(), ErrorKind::NotSeekable);
            Ok(())
        });
    });
}

fn opens_that_are_given_up_leak_no_descriptor(driver: Driver) {
    alone(|| {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().to_owned();
        run(driver, async move {
            let mut given_up = 0;
            for index in 0..50 {
                let race = select(fs::create(root.join(index.to_string())), async {}).await;
                given_up += usize::from(matches!(race, Either::Second(())));
            }
            assert!(given_up > 0);
            Ok(())
        });
        assert_eq!(directory.path().read_dir().unwrap().count(), 50);
        let open = Path::new("/proc/self/fd").read_dir().unwrap();
        let mut targets = open.filter_map(|entry| entry.unwrap().path().read_link().ok());
        assert!(!targets.any(|target| target.starts_with(&directory)));
    });
}
