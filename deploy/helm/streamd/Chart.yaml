apiVersion: v2
name: streamd
description: Crowd monitoring through ordinary cameras, one daemon per camera group
version: 0.1.0
appVersion: 0.1.0
