-- What a row of a list shows besides the thread's title and state, as JSON.
ALTER TABLE threads ADD COLUMN summary TEXT;

-- Threads are read again, for their summaries and for what their open cards ask.
UPDATE threads SET behind = 1;
UPDATE situations SET situation = json_set(situation, '$.asks_for', 'an answer')
    WHERE situation ->> 'needs_input';
