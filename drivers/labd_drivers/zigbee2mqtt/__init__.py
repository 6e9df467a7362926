"""Colour bulbs, through Zigbee2MQTT and its broker."""

from labd_drivers.zigbee2mqtt.light import Zigbee2MqttLight
from labd_drivers.zigbee2mqtt.settings import Zigbee2MqttSettings

__all__ = ["Zigbee2MqttLight", "Zigbee2MqttSettings"]
