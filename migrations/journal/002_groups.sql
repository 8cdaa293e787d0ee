-- Groups and their jobs

-- Events that are due to the hook

-- Uploads and checkouts
