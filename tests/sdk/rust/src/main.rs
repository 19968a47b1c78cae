//! Runs the official Rust SDK against an empty 0.10 server and a gateway in front of it, and records its bytes.

mod admin;
mod gateway;
mod means;
mod messages;
mod proxy;

use gateway::Gateway;
use iggy::prelude::*;
use proxy::Proxy;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

struct Check {
    sdk: IggyClient,
    proxy: Proxy,
    gateway: Gateway,
    stream: Identifier,
    topic: Identifier,
}

async fn connect(proxy: &Proxy) -> Outcome<IggyClient> {
    let sdk = IggyClientBuilder::new().with_tcp().with_server_address(proxy.address.to_string()).build()?;
    sdk.connect().await?;
    Ok(sdk)
}

#[tokio::main]
async fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [server, gateway, recording] =
        <[String; 3]>::try_from(arguments).map_err(|_| "usage: sdk-check SERVER GATEWAY RECORDING")?;
    let proxy = Proxy::start(server)?;
    let check = Check {
        sdk: connect(&proxy).await?,
        proxy,
        gateway: Gateway(gateway),
        stream: Identifier::named("zamówienia")?,
        topic: Identifier::named("events")?,
    };
    check.login().await?;
    check.topology().await?;
    check.send_and_poll().await?;
    check.offsets().await?;
    check.waiting().await?;
    check.lost_reply().await?;
    check.keys().await?;
    check.groups().await?;
    check.listings().await?;
    check.users().await?;
    check.tokens().await?;
    check.removal().await?;
    Ok(std::fs::write(recording, check.proxy.recording())?)
}
