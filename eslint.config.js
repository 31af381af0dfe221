import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';

export default defineConfig({
  files: ['core/exports/*.js'],
  extends: [js.configs.recommended],
  languageOptions: { sourceType: 'script', globals: globals.browser },
});
