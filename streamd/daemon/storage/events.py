"""Stored events, their operator marks (acknowledged, pinned, false alarm) and their actions."""

import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from streamd.core.event import Event, EventState
from streamd.core.event_json import encode_event, parse_event
from streamd.daemon.storage.database import Database, fetch_all_as_json
from streamd.daemon.storage.errors import UnknownEventError
from streamd.daemon.storage.event_actions import (
    MAX_ACTION_COUNT,
    ActionKind,
    EventAction,
    normalize_note,
    parse_actions,
    serialize_actions,
)
from streamd.daemon.storage.event_query import EventQuery, encode_cursor
from streamd.daemon.storage.media import MediaKind, MediaRepository
from streamd.daemon.storage.schema import build_upgraded_select
from streamd.daemon.storage.write_queue import Write, WriteQueue, Writes
from streamd.errors import InputError

logger = logging.getLogger(__name__)

RECORD_COLUMNS = ("body", "acknowledged", "pinned", "false_alarm", "actions")
# An acknowledgement does not cover a later revision that is markedly worse.
_UPSERT_EVENT_SQL = """
    INSERT INTO events (camera, id, revision, zone, kind, severity, state, onset, detected, ended,
        suppressed, escalation_count, body)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (camera, id) DO UPDATE SET
        revision = excluded.revision, zone = excluded.zone, kind = excluded.kind,
        severity = excluded.severity, state = excluded.state, onset = excluded.onset,
        detected = excluded.detected, ended = excluded.ended, suppressed = excluded.suppressed,
        escalation_count = excluded.escalation_count, body = excluded.body,
        acknowledged = iif(excluded.escalation_count > escalation_count
            OR excluded.severity = 'critical' AND severity != 'critical', NULL, acknowledged)"""
_REQUEST_TIMELINE_SQL = """
    INSERT OR IGNORE INTO curves (camera, event_id)
    SELECT camera, id FROM events WHERE camera = ? AND id = ?"""
_INSERT_DESCRIPTOR_SQL = """
    INSERT OR REPLACE INTO descriptors SELECT camera, id, ? FROM events
    WHERE camera = ? AND id = ?"""
_SELECT_DESCRIPTORS_SQL = """
    SELECT descriptors.camera, event_id, hex(data) FROM events CROSS JOIN descriptors
        ON (descriptors.camera, event_id) = (events.camera, id)
    ORDER BY detected DESC LIMIT ?"""
_BY_KEY_SQL = "camera = ? AND id = ?"
_MARK_TIMEOUT_S = 5.0
_ACTIONS_BY_MARK = {
    "acknowledged": {True: ActionKind.ACKNOWLEDGED, False: ActionKind.UNACKNOWLEDGED},
    "pinned": {True: ActionKind.PINNED, False: ActionKind.UNPINNED},
    "false_alarm": {True: ActionKind.FALSE_ALARM, False: ActionKind.NOT_FALSE_ALARM},
}


@dataclass(frozen=True, slots=True)
class EventRecord:
    """An event with its operator marks and the availability of its media."""

    event: Event
    """The latest revision."""
    acknowledged_seconds: float | None
    pinned: bool
    false_alarm: bool
    has_snapshot: bool = False
    has_clip: bool = False
    actions: tuple[EventAction, ...] = ()
    """Oldest first."""

    @property
    def first_response(self) -> EventAction | None:
        """The first acknowledgement or false-alarm mark among `actions`."""
        responses = (ActionKind.ACKNOWLEDGED, ActionKind.FALSE_ALARM)
        return next((item for item in self.actions if item.action in responses), None)

    @property
    def response_s(self) -> float | None:
        """The time from detection to the first response."""
        response = self.first_response
        time_s = response.time_s if response else self.acknowledged_seconds
        return None if time_s is None else max(time_s - self.event.detected_seconds, 0.0)


@dataclass(frozen=True, slots=True)
class EventPage:
    """One page of query results. `next_cursor` is None on the last page."""

    records: list[EventRecord]
    """In descending order of detection time."""
    next_cursor: str | None


def build_event_writes(event: Event) -> Writes:
    """Build the upsert of `event`, and request a stored timeline once a crowd event has ended."""
    key = (event.camera, event.id)
    values = (
        *key,
        event.revision,
        event.zone,
        str(event.kind),
        str(event.severity),
        str(event.state),
        event.onset_seconds,
        event.detected_seconds,
        (event.ended_seconds or event.detected_seconds)
        if event.state is EventState.ENDED
        else None,
        event.suppressed_reason is not None,
        int(event.escalation_count),
        json.dumps(encode_event(event), separators=(",", ":")),
    )
    writes: Writes = {("events", *key): Write(_UPSERT_EVENT_SQL, values)}
    if event.kind.is_crowd and event.state is EventState.ENDED:
        writes["curves", *key] = Write(_REQUEST_TIMELINE_SQL, key)
    return writes


def build_descriptor_writes(camera: str, event_id: str, descriptor: bytes) -> Writes:
    """Build the write of the opaque similarity `descriptor` of a stored event."""
    write = Write(_INSERT_DESCRIPTOR_SQL, (descriptor, camera, event_id))
    return {("descriptors", camera, event_id): write}


def parse_records(rows: Sequence[Sequence[Any]]) -> list[EventRecord]:
    """Decode `rows` of `RECORD_COLUMNS`. A corrupt row is logged and skipped."""
    records = []
    for body, acknowledged_s, pinned_s, false_alarm_s, actions in rows:
        try:
            records.append(
                EventRecord(
                    parse_event(body),
                    acknowledged_s,
                    pinned=pinned_s is not None,
                    false_alarm=false_alarm_s is not None,
                    actions=parse_actions(actions),
                )
            )
        except ValidationError:
            logger.error("Skipped a corrupt event in the database", extra={"body": body[:200]})
    return records


class EventRepository:
    """Queries and marks on the `events` table."""

    def __init__(
        self,
        database: Database,
        write_queue: WriteQueue,
        media: MediaRepository,
        clock: Callable[[], float],
    ) -> None:
        self._database = database
        self._write_queue = write_queue
        self._media = media
        self._clock = clock
        self._action_lock = threading.Lock()

    def find_page(self, query: EventQuery) -> EventPage:
        """Return the page of events that `query` selects."""
        rows, next_cursor = self.select_page_rows(query, RECORD_COLUMNS)
        return EventPage(self._add_media_flags(parse_records(rows)), next_cursor)

    def select_page_rows(
        self, query: EventQuery, columns: Sequence[str]
    ) -> tuple[list[list[Any]], str | None]:
        """Return the SQL expressions `columns` for the page of `query`, and the next cursor."""
        where, values = query.build_condition()
        with self._open_event_view() as (connection, table):
            source = f"FROM {table} WHERE {where} ORDER BY detected DESC, camera DESC, id DESC"
            select = f"SELECT {', '.join(columns)} {source} LIMIT {query.limit}"
            rows = fetch_all_as_json(connection, len(columns), select, values)
            if len(rows) < query.limit:
                return rows, None
            last_key, *next_keys = connection.execute(
                f"SELECT detected, camera, id {source} LIMIT 2 OFFSET {query.limit - 1}", values
            )
        return rows, encode_cursor(last_key) if next_keys else None

    def iter_events(self, query: EventQuery) -> Iterator[EventRecord]:
        """Iterate over the events of the page that `query` selects, and of all later pages."""
        while True:
            page = self.find_page(query)
            yield from page.records
            if page.next_cursor is None:
                return
            query = replace(query, cursor=page.next_cursor)

    def get(self, camera: str, event_id: str) -> EventRecord:
        """Return one event, or raise `UnknownEventError`."""
        if records := self._select_records(_BY_KEY_SQL, (camera, event_id)):
            return records[0]
        raise UnknownEventError(f"camera {camera!r} has no event {event_id!r}")

    def list_open_events(self) -> list[Event]:
        """Return the events that have not ended, in order of detection."""
        return [
            record.event for record in self._select_records("ended IS NULL ORDER BY detected", ())
        ]

    def get_descriptor(self, camera: str, event_id: str) -> bytes | None:
        """Return the similarity descriptor that was recorded with an event, or None."""
        sql = "SELECT data FROM descriptors WHERE camera = ? AND event_id = ?"
        with self._database.read() as connection:
            row = connection.execute(sql, (camera, event_id)).fetchone()
        return bytes(row[0]) if row else None

    def list_descriptors(self, limit: int = 5000) -> dict[tuple[str, str], bytes]:
        """Return the descriptors of the newest `limit` events that have one, by camera and id."""
        with self._database.read() as connection:
            rows = fetch_all_as_json(connection, 3, _SELECT_DESCRIPTORS_SQL, (limit,))
        return {(camera, event_id): bytes.fromhex(data) for camera, event_id, data in rows}

    def set_marks(
        self,
        camera: str,
        event_id: str,
        *,
        acknowledged: bool | None = None,
        pinned: bool | None = None,
        false_alarm: bool | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> EventRecord:
        """Set or clear each mark that is not None, wait for the commit, and return the event.

        Each mark that changes is logged as an action of `actor`. `note` goes with the first of
        them, or is an action of its own if none changes.
        """
        note, now_s = normalize_note(note), self._clock()
        with self._action_lock:
            record = self.get(camera, event_id)
            writes: Writes = {}
            kinds = []
            for mark, is_marked, was_marked in (
                ("acknowledged", acknowledged, record.acknowledged_seconds is not None),
                ("false_alarm", false_alarm, record.false_alarm),
                ("pinned", pinned, record.pinned),
            ):
                if is_marked is not None and is_marked != was_marked:
                    kinds.append(_ACTIONS_BY_MARK[mark][is_marked])
                    writes |= _build_column_write(record, mark, now_s if is_marked else None)
            if note and not kinds:
                if len(record.actions) >= MAX_ACTION_COUNT:
                    raise InputError(
                        f"the event has reached the limit of {MAX_ACTION_COUNT} actions"
                    )
                kinds.append(ActionKind.NOTE)
            actions = [
                EventAction(kind, actor, now_s, None if index else note)
                for index, kind in enumerate(kinds)
            ]
            if actions:
                self._commit_writes(writes | _build_action_write(record, actions))
            return self.get(camera, event_id)

    def add_action(self, camera: str, event_ids: Sequence[str], action: EventAction) -> None:
        """Log `action` on those of `event_ids` that exist, and wait for the commit."""
        with self._action_lock:
            where = "camera = ? AND id IN (SELECT value FROM json_each(?))"
            writes: Writes = {}
            for record in self._select_records(where, (camera, json.dumps(event_ids))):
                writes |= _build_action_write(record, [action])
            if writes:
                self._commit_writes(writes)

    def _commit_writes(self, writes: Writes) -> None:
        wait([self._write_queue.add(writes)], _MARK_TIMEOUT_S)

    def _select_records(self, where: str, values: Sequence[object]) -> list[EventRecord]:
        with self._open_event_view() as (connection, table):
            select = f"SELECT {', '.join(RECORD_COLUMNS)} FROM {table} WHERE {where}"
            rows = fetch_all_as_json(connection, len(RECORD_COLUMNS), select, values)
        return self._add_media_flags(parse_records(rows))

    def _add_media_flags(self, records: list[EventRecord]) -> list[EventRecord]:
        keys = [(record.event.camera, record.event.id) for record in records]
        viewable_media = self._media.list_viewable(keys) if keys else {}
        return [
            replace(
                record,
                has_snapshot=(*key, MediaKind.SNAPSHOT) in viewable_media,
                has_clip=(*key, MediaKind.CLIP) in viewable_media,
            )
            for key, record in zip(keys, records, strict=True)
        ]

    @contextmanager
    def _open_event_view(self) -> Iterator[tuple[sqlite3.Connection, str]]:
        """Yield a connection and the table expression to select events from.

        It has the committed events and, only while writes are failing, also the queued ones.
        """
        pending_writes = (
            self._write_queue.list_pending("events") if self._write_queue.is_failing else {}
        )
        with self._database.read() as connection:
            if not pending_writes:
                yield connection, "events"
                return
            # A temporary table shadows the main table of the same name, so the queued writes run on
            # it unchanged.
            stored = f"SELECT * FROM ({build_upgraded_select(connection, 'events')})"
            connection.execute("DROP VIEW IF EXISTS temp.events")
            connection.execute(f"CREATE TEMP TABLE events AS {stored} LIMIT 0")
            connection.execute("CREATE UNIQUE INDEX temp.unsaved ON events (camera, id)")
            connection.executemany(
                f"INSERT INTO temp.events {stored} WHERE {_BY_KEY_SQL}",
                {key[1:3] for key in pending_writes},
            )
            for write in pending_writes.values():
                connection.execute(*write)
            is_unchanged = "(camera, id) NOT IN (SELECT camera, id FROM temp.events)"
            yield connection, f"(SELECT * FROM temp.events UNION ALL {stored} WHERE {is_unchanged})"


def _build_column_write(record: EventRecord, column: str, value: object) -> Writes:
    key = (record.event.camera, record.event.id)
    write = Write(f"UPDATE events SET {column} = ? WHERE {_BY_KEY_SQL}", (value, *key))
    return {("events", *key, column): write}


def _build_action_write(record: EventRecord, new_actions: Sequence[EventAction]) -> Writes:
    """Append `new_actions`. Past the limit, the oldest entries stay and the latest are replaced."""
    kept_actions = record.actions[: MAX_ACTION_COUNT - len(new_actions)]
    return _build_column_write(record, "actions", serialize_actions([*kept_actions, *new_actions]))
