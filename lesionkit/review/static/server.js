// Talking to the server.

export async function call(address, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${address}`, options).catch(() => {
    throw new Error("The review has stopped, so nothing more is saved. Start `lesionkit review` again.");
  });
  const content = await response.json().catch(() => ({ error: "Something went wrong. See the terminal." }));
  if (!response.ok) throw new Error(content.error);
  return content;
}

export const photoAddress = (photo) => `photo?${new URLSearchParams({ photo })}`;

// The stamp of the run keeps the browser from showing another run's picture of the same name.
export const pictureAddress = (photo, stamp, part) => `/api/picture?${new URLSearchParams({ photo, stamp, ...part })}`;

export async function loadPicture(address) {
  const image = Object.assign(new Image(), { src: address });
  await image.decode().catch(async () => {
    const { error } = await (await fetch(address)).json();
    throw new Error(error);
  });
  return image;
}
