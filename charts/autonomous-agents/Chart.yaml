apiVersion: v2
name: autonomous-agents
description: Runs AI-agent tasks unattended, from schedules, webhooks and events, on Temporal.
type: application
version: 0.1.0
appVersion: "0.1.0"
