fn send(_: impl Send) {}

fn main() {
    send(ringtape::async_span!("fine"));
    send(ringtape::span!("stays"));
}
