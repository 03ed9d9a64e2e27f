//! Service Bus's connector, against a mock and against RabbitMQ's AMQP 1.0, which `tests/services service-bus` starts.

mod azure;
mod conformance;
mod locks;
mod logins;
mod messages;
mod mock;
mod namespace;
mod rabbitmq;
mod rig;
