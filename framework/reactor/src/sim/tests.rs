//! The world behaves as Linux does, and notices a loop that breaks the contract.

use std::os::fd::RawFd;

use super::Settings;
use super::driver::SimulatedDriver;
use super::host::SimulatedHost;
use super::tcp::EndId;
use super::world::{WORLD, World, with_world};
use crate::driver::{Driver, Host, Interest, RecvHint, Target};
use crate::time::Instant;

/// A world without faults, and the descriptors at the two ends of a connection in it.
fn connected() -> (World, RawFd, RawFd) {
    let mut world =
        World::new(0, &Settings { faults: super::Faults::empty(), ..Settings::default() });
    let (address, listeners) = world.listen(([127, 0, 0, 1], 80).into(), 1, false).unwrap();
    let client = world.connect(address);
    settle(&mut world);
    let server = world.accept(listeners[0]).unwrap();
    (world, client, server)
}

fn settle(world: &mut World) {
    while world.next_happening() < Instant::NEVER {
        world.now = world.next_happening();
        world.catch_up();
    }
}

fn send(world: &mut World, id: EndId, bytes: &[u8]) -> Result<usize, i32> {
    let sent = world.write(id, [bytes].into_iter(), bytes.len());
    settle(world);
    sent
}

#[test]
fn peer_that_does_not_read_stops_the_sender() {
    let (mut world, client, _) = connected();
    let client = world.stream(client).unwrap();
    let taken: usize = (0..1000).map_while(|_| send(&mut world, client, &[0; 1024]).ok()).sum();
    assert_eq!(send(&mut world, client, b"x"), Err(libc::EAGAIN));
    let arrived = taken - world.unacknowledged(client);
    assert!(arrived > 0 && arrived < taken && !world.end(client).is_writable());
    assert_eq!(world.read(client.peer(), usize::MAX).unwrap().len(), arrived);
}

#[test]
fn close_with_unread_input_resets_and_drops_unsent_output() {
    let (mut world, client, server) = connected();
    let client = world.stream(client).unwrap();
    send(&mut world, client, b"unread").unwrap();
    send(&mut world, client.peer(), b"arrived").unwrap();
    world.write(client.peer(), [&b"lost"[..]].into_iter(), 4).unwrap();
    world.close(server, false);
    settle(&mut world);
    assert_eq!(world.read(client, 100), Ok(b"arrived".into()));
    assert_eq!(world.read(client, 100), Err(libc::ECONNRESET));
    assert_eq!(world.read(client, 100), Ok(Vec::new()));
}

#[test]
fn write_to_a_closed_peer_succeeds_once() {
    let (mut world, client, server) = connected();
    let client = world.stream(client).unwrap();
    world.close(server, false);
    settle(&mut world);
    assert_eq!(send(&mut world, client, b"x"), Ok(1));
    assert_eq!(send(&mut world, client, b"x"), Err(libc::EPIPE));
    assert_eq!(world.read(client, 100), Ok(Vec::new()));
    assert_eq!(world.connect(([127, 0, 0, 1], 80).into()), server, "its number is reused");
}

#[test]
fn each_breach_of_the_contract_is_noticed() {
    let breach = |misuse: fn(&mut SimulatedDriver, Target)| {
        let (mut world, fd, _) = connected();
        let mut driver = SimulatedDriver { ring: world.rings.add(true) };
        WORLD.set(Some(world));
        let target = Target { slot: 0, fd };
        driver.recv(target, RecvHint::default());
        misuse(&mut driver, target);
        with_world(|world| world.breach.take()).unwrap_or_default()
    };
    assert_eq!(breach(|driver, target| driver.poll(target, Interest::Writable)), "");
    assert!(breach(|driver, target| driver.recv(target, RecvHint::default())).contains("a second"));
    assert!(breach(|driver, target| driver.release(target, true)).contains("work in flight"));
    assert!(
        breach(|_, target| SimulatedHost::default().close(target.fd, false))
            .contains("was closed before")
    );
    assert!(breach(|_, _| SimulatedHost::default().shut_output(9)).contains("after it was closed"));
    let from_another_slot = breach(|driver, target| {
        driver.poll(Target { slot: 1, ..target }, Interest::Writable);
    });
    assert!(from_another_slot.contains("changed hands"));
}
